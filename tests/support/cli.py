import json

from click.testing import CliRunner

from scalers.cli.main import main


def scalers(*words, code=0):
    """Run the command in this process. An exception that it lets through fails the test."""
    result = CliRunner().invoke(main, [str(word) for word in words], catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def as_json(*words, code=0):
    return json.loads(scalers(*words, "--json", code=code).output.splitlines()[-1])
