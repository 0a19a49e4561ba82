"""Keeps one comment on a pull request for each blueprint and environment."""

import hashlib
import itertools
import json
import os
import urllib.error
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Any

PAGE = 100


class RefusedError(Exception):
    """The token lacks the right."""


@dataclass
class PullRequest:
    token: str
    number: int
    commit: str

    @classmethod
    def of_this_run(cls, token: str) -> "PullRequest | None":
        event = json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes()).get("pull_request")
        return cls(token, event["number"], event["head"]["sha"]) if event and token else None

    @classmethod
    def merged_by_this_run(cls, token: str) -> "PullRequest | None":
        """The one whose merge is the commit that was pushed."""
        commit = os.environ.get("GITHUB_SHA", "")
        if not (token and commit):
            return None
        path = f"/repos/{os.environ['GITHUB_REPOSITORY']}/commits/{commit}/pulls"
        merged = (each for each in cls(token, 0, "").pages(path) if each["merge_commit_sha"] == commit)
        return next((cls(token, each["number"], each["head"]["sha"]) for each in merged if each["merged_at"]), None)

    def show(self, markdown: str, subject: list[str], footer: str = "") -> None:
        repository = f"/repos/{os.environ['GITHUB_REPOSITORY']}"
        # A slow or repeated run must not replace the plan of a later commit.
        if self.call("GET", f"{repository}/pulls/{self.number}")["head"]["sha"] != self.commit:
            return
        marker = f"<!-- gpuplan {hashlib.sha256(json.dumps(subject).encode()).hexdigest()[:16]} -->\n"
        body = {"body": f"{marker}{markdown}\n<sub>{footer or f'Planned at {self.commit}'}</sub>\n"}
        comments = f"{repository}/issues/{self.number}/comments"
        login = self.login()
        for comment in self.pages(comments):
            # Anyone can paste the marker, and could go on editing a comment of their own.
            author = comment["user"] or {}
            is_own = author.get("login") == login if login else author.get("type") == "Bot"
            if is_own and comment["body"].startswith(marker):
                self.call("PATCH", f"{repository}/issues/comments/{comment['id']}", body)
                return
        self.call("POST", comments, body)

    def login(self) -> str | None:
        """A workflow's or an app's token is no user's, and comments as a bot."""
        try:
            return str(self.call("GET", "/user")["login"])
        except RefusedError:
            return None

    def pages(self, path: str) -> Iterator[Any]:
        for page in itertools.count(1):
            items = self.call("GET", f"{path}?per_page={PAGE}&page={page}")
            yield from items
            if len(items) < PAGE:
                return

    def call(self, method: str, path: str, body: object = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        headers = {"Accept": "application/vnd.github+json", "Content-Type": "application/json"}
        request = urllib.request.Request(os.environ["GITHUB_API_URL"] + path, data, headers, method=method)
        request.add_unredirected_header("Authorization", f"Bearer {self.token}")
        try:
            with urllib.request.urlopen(request, timeout=30) as reply:
                return json.load(reply)
        except urllib.error.HTTPError as error:
            is_rate_limit = error.headers.get("x-ratelimit-remaining") == "0" or "retry-after" in error.headers
            if error.code == HTTPStatus.FORBIDDEN and not is_rate_limit:
                raise RefusedError from error
            raise
