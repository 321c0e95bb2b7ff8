"""`tenure play`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path

from tenure.cli import changing, output
from tenure.cli.building import isolation_for
from tenure.cli.options import Change, Common
from tenure.cli.session import open_session
from tenure.errors import EXIT_CODES
from tenure.launcher.play import Play, play


def run_play(
    common: Common, change: Change, playbook: Path, words: list[str], keys: list[Path]
) -> int:
    # Even in check mode the playbook's own code runs, so it is a job on the record.
    with open_session(common, "play", Change()) as session:
        words = [*words, "--check"] if change.dry_run else words
        request = Play(playbook, tuple(words), tuple(keys), common.verbose, common.quiet)
        with redirect_stdout(sys.stderr if common.json else sys.stdout):
            report = play(session.context, request, lambda: isolation_for(session))
    if common.json:
        output.print_json(**report.as_json())
    changing.print_problems(report)
    return EXIT_CODES[report.status]
