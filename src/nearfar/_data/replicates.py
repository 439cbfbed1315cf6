import re

ID = re.compile("sample")
