"""`luckproof deposit`: upload a registration or a bundle to Zenodo."""

import argparse
import os

from luckproof.cli import Command
from luckproof.errors import InputError


def add_arguments(parser: Command) -> None:
    parser.path("path", "PATH", "a run's registration/ folder, or a bundle or its archive")
    parser.flag("--publish", "publish the draft, for anyone to copy")
    parser.flag(
        "--publish-private", "upload a record even if it holds private text, or publish your own code"
    )
    parser.flag("--publish-pending", "publish a bundle even if a timestamp in it is still pending")
    server = parser.add_mutually_exclusive_group()
    server.add_argument(
        "--sandbox", action="store_true", help="use Zenodo's sandbox, with ZENODO_SANDBOX_TOKEN"
    )
    server.add_argument("--url", help="another server with Zenodo's API, with ZENODO_TOKEN")


def run(arguments: argparse.Namespace) -> int:
    from luckproof.records.registration.deposits import SANDBOX, ZENODO
    from luckproof.tasks.publishing.deposit import Zenodo, deposit

    url, variable = (SANDBOX, "ZENODO_SANDBOX_TOKEN") if arguments.sandbox else (ZENODO, "ZENODO_TOKEN")
    token = os.environ.get(variable, "").strip()
    if not (token and token.isascii() and token.isprintable()):
        way_out = "Make a personal access token in your Zenodo settings, and export it there."
        raise InputError("it holds no token.", variable, way_out)
    zenodo = Zenodo(url if arguments.url is None else arguments.url, token)
    deposition, gate = deposit(
        arguments.path, zenodo, arguments.publish, arguments.publish_private, arguments.publish_pending
    )
    if deposition.published:
        print(f"Published as deposition {deposition.id}, with the DOI {deposition.doi}.")
    else:
        print(
            f"The draft is at {zenodo.url}/deposit/{deposition.id}, and is not public. Look it over, then "
            "publish it there or add --publish. Then anyone can read and copy it."
        )
    if gate:
        print(gate)
    return 0
