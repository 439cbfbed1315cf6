from nearfar._cli.main import run

if __name__ == "__main__":  # The workers of a local cluster import this module too.
    run()
