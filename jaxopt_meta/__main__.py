"""`python -m jaxopt_meta` is the `jaxopt-meta` command."""

from jaxopt_meta.cli.main import app

if __name__ == "__main__":
    app(prog_name="jaxopt-meta")
