"""Run the command-line interface as `python -m fastamp`."""

from fastamp.cli import main

if __name__ == "__main__":
    main()
