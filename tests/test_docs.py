"""The Python and shell examples in the README and the docs.

The code blocks of a page run in order, in one namespace and one temporary directory. Commands in
inline code may contain placeholders, so they are parsed but not run.
"""

import re
import shlex
import sys
import textwrap
import tomllib
from pathlib import Path
from types import ModuleType

import pytest
import typer

from fastamp.cli import main
from fastamp.cli.app import app

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
CODE_BLOCK = re.compile(
    r"^ *```(?P<language>[^\n]*)\n(?P<code>.*?)^ *```", re.DOTALL | re.MULTILINE
)
INLINE_COMMAND = re.compile(r"`((?:fastamp|python -m (?:fastamp|bench))\s[^`]+)`")
DATA_LANGUAGES = {"text", "json", "toml", "csv"}
# Inserted before an example's own options, which take precedence: only the defaults are reduced.
REDUCED_DEFAULTS = {
    "simulate": ["-n", "1e4"],
    "sweep": ["-n", "1e3", "--trials", "1"],
    "figure": ["-n", "1e3", "--trials", "1", "--snr", "4"],
}
# These options require an external resource, so a command that has one is only parsed.
PARSE_ONLY_OPTIONS = {"--dask"}


def split_commands(code):
    """Yield the arguments of each command in `code`. The only supported operator is `&&`."""
    for line in code.replace("\\\n", "").splitlines():
        lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        arguments = []
        for token in [*lexer, "&&"]:
            if token != "&&":
                assert not re.fullmatch(r"[();<>|&]+", token), f"unsupported operator in {line!r}"
                arguments.append(token)
            elif arguments:
                yield arguments
                arguments = []


def normalize_command(arguments):
    """Remove the program's directory, and any `python -m` prefix."""
    match [Path(arguments[0]).name, *arguments[1:]]:
        case ["python" | "python3", "-m", *command] | command:
            return command


def parse_arguments(application, arguments):
    """Raise on an unknown command, an unknown option or an invalid value, without running it."""
    command = typer.main.get_command(application)
    while hasattr(command, "commands") and arguments and not arguments[0].startswith("-"):
        name, *arguments = arguments
        assert name in command.commands, f"unknown command {name!r}"
        command = command.commands[name]
    try:
        command.make_context(command.name, arguments)
    except typer.Exit as exit_signal:  # --help or --version
        assert exit_signal.exit_code == 0


def validate_command(command):
    """Check `command` without running it. A program that is not listed here fails."""
    match command:
        case ["fastamp", *arguments]:
            parse_arguments(app, arguments)
        case ["bench", *arguments]:
            from bench.__main__ import app as bench_app

            parse_arguments(bench_app, arguments)
        case ["pip", "install", *arguments]:
            project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
            for extras in re.findall(r"(?:\.|fastamp)\[(.*?)\]", " ".join(arguments)):
                unknown_extras = set(extras.split(",")) - set(project["optional-dependencies"])
                assert not unknown_extras, f"unknown extras {unknown_extras}"
        case ["pytest", *arguments]:
            for path in (item for item in arguments if item.startswith(("tests", "bench"))):
                assert (ROOT / path.partition("::")[0]).exists(), f"unknown path {path!r}"
        case ["venv", _]:
            pass
        case _:
            raise AssertionError(f"unsupported command {shlex.join(command)!r}")


def run_shell_block(code):
    """Validate every command in `code`, and run those of fastamp in this process."""
    for command in map(normalize_command, split_commands(code)):
        validate_command(command)
        options = {argument.partition("=")[0] for argument in command}
        if command[0] == "fastamp" and options.isdisjoint(PARSE_ONLY_OPTIONS):
            _, name, *arguments = command
            with pytest.raises(SystemExit) as exit_info:
                main([name, *REDUCED_DEFAULTS.get(name, []), *arguments])
            status = exit_info.value.code
            assert status == 0, f"exit status {status} from {shlex.join(command)!r}"


def run_code_blocks(page, namespace):
    text = page.read_text(encoding="utf-8")
    assert not re.search("```|~~~", CODE_BLOCK.sub("", text)), "unmatched code fence"
    for block in CODE_BLOCK.finditer(text):
        code = textwrap.dedent(block["code"])
        match block["language"]:
            case "python":
                # The padding makes a traceback show the line numbers of `page`.
                padding = "\n" * text.count("\n", 0, block.start("code"))
                exec(compile(padding + code, page, "exec"), namespace)
            case "sh":
                run_shell_block(code)
            case language:
                assert language in DATA_LANGUAGES, f"unsupported code block language {language!r}"


@pytest.fixture
def namespace(tmp_path, monkeypatch):
    module = ModuleType("example")
    monkeypatch.setitem(sys.modules, "example", module)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    monkeypatch.chdir(tmp_path)
    return vars(module)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_code_blocks_run(page, namespace):
    run_code_blocks(page, namespace)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_inline_commands_parse(page):
    for code in INLINE_COMMAND.findall(CODE_BLOCK.sub("", page.read_text(encoding="utf-8"))):
        command = normalize_command(shlex.split(code.replace("COMMAND", "simulate")))
        try:
            validate_command(command)
        except typer.BadParameter as error:
            # Prose may name a command without its required argument.
            if type(error).__name__ != "MissingParameter":
                raise


@pytest.mark.parametrize(
    ("language", "code", "message"),
    [
        ("sh", "fastamp simulat", "unknown command"),
        ("sh", "fastamp plot phase", "unknown command"),
        ("sh", "fastamp --version && .venv/bin/fastamp predict \\\n --bad", "No such option"),
        ("sh", "fastamp figure --noise unifrom  # comment", "exit status 1"),
        ("sh", "fastamp sweep -n 1e3:", "exit status 1"),
        ("sh", "python -m fastamp estimate missing.npy", "exit status 1"),
        ("sh", "python -m bench report --bad", "No such option"),
        ("sh", "python -m bench check --threshold high", "valid number"),
        ("sh", "pip install '.[test,bad]'", "unknown extras"),
        ("sh", "pytest tests/missing", "unknown path"),
        ("sh", "fastamp predict | head", "unsupported operator"),
        ("sh", "cd docs", "unsupported command"),
        ("bash", "fastamp predict", "unsupported code block language"),
        ("", "fastamp predict", "unsupported code block language"),
    ],
)
def test_invalid_or_unsupported_example_fails(tmp_path, namespace, language, code, message):
    page = tmp_path / "page.md"
    page.write_text(f"```{language}\n{code}\n```\n")
    with pytest.raises(Exception, match=message):
        run_code_blocks(page, namespace)
