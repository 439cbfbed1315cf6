"""A note that says more to the person who has the data than to those who get the report."""


class Confidential(str):
    """The full text, with the ``public`` one that reports and summaries give in its place."""

    public: str

    @classmethod
    def of(cls, text: str, public: str) -> "Confidential":
        note = cls(text)
        note.public = public
        return note
