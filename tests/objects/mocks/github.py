"""GitHub's REST API for the releases of one repository."""

import hashlib
import itertools
import json
import math
import re
import time
from dataclasses import dataclass, field

from harness.confidential import new_secret

from .messages import Refusal, Response, json_response, require
from .service import Service


@dataclass
class Asset:
    id: int
    name: str
    content: bytes = field(repr=False)
    state: str
    label: str = ""


@dataclass
class Release:
    id: int
    tag: str
    draft: bool = False
    prerelease: bool = False
    immutable: bool = False
    body: str = ""
    assets: list = field(default_factory=list)


def leave_starter_asset(github, exchange):
    """A fault: the upload fails upstream, and an empty asset keeps its name."""
    answer = github.respond(exchange.message)
    if answer.status == 201:
        _, asset = github.asset(json.loads(answer.body)["id"])
        asset.content, asset.state = b"", "starter"
    exchange.send(Response(502, b"<html>Bad Gateway</html>"))


class GitHub(Service):
    repository = "acme/bench"

    def __init__(self):
        super().__init__()
        self.token = new_secret("ghp_")
        self.releases = []
        self.makes_immutable = False
        self.limited_requests = 0
        self._ids = itertools.count(1001)
        self._limit = self._limited_until = None

    def add_release(self, tag, **properties):
        self.releases.append(Release(next(self._ids), tag, **properties))
        return self.releases[-1]

    def add_asset(self, release, name, content, state="uploaded"):
        release.assets.append(Asset(next(self._ids), name, content, state))
        return release.assets[-1]

    def release(self, tag):
        return next(
            (it for it in self.releases if it.tag == tag and not it.draft), None
        )

    def asset(self, asset_id):
        for release in self.releases:
            for asset in release.assets:
                if asset.id == int(asset_id):
                    return release, asset
        raise Refusal(404, "Not Found")

    def limit_rate(self, status, header, seconds):
        """Refuses everything for this long after the next request, saying so in `header`."""
        self._limit = status, header, seconds

    def worded(self, refusal):
        error = {"message": refusal.message, "status": str(refusal.status)}
        if refusal.status == 422:
            error["errors"] = [{"resource": "ReleaseAsset", "code": refusal.code}]
        return json_response(error, refusal.status, refusal.headers)

    def handle(self, request):
        if download := re.fullmatch(r"/downloads/(\d+)", request.path):
            return Response(200, self.asset(download[1])[1].content)
        require(request.headers["User-Agent"], 403, "A User-Agent header is required")
        accepted = [f"Bearer {self.token}", f"token {self.token}"]
        require(request.headers["Authorization"] in accepted, 401, "Bad credentials")
        self._enforce_rate_limit()
        releases = f"/repos/{self.repository}/releases"
        for method, pattern, action in [
            ("GET", f"/repos/{self.repository}", self._describe_repository),
            ("GET", f"{releases}/latest", self._latest),
            ("GET", f"{releases}/tags/(.+)", self._by_tag),
            ("GET", releases, self._list),
            ("POST", releases, self._create),
            ("PATCH", rf"{releases}/(\d+)", self._update),
            ("DELETE", rf"{releases}/(\d+)", self._delete),
            ("GET", rf"{releases}/(\d+)/assets", self._list_assets),
            ("POST", rf"/uploads{releases}/(\d+)/assets", self._upload),
            ("GET", rf"{releases}/assets/(\d+)", self._get_asset),
            ("DELETE", rf"{releases}/assets/(\d+)", self._delete_asset),
        ]:
            if request.method == method and (
                route := re.fullmatch(pattern, request.path)
            ):
                return action(request, *route.groups())
        raise Refusal(404, "Not Found")

    def _enforce_rate_limit(self):
        if not self._limit:
            return
        status, header, seconds = self._limit
        self._limited_until = self._limited_until or time.time() + seconds
        if time.time() >= self._limited_until:
            return
        self.limited_requests += 1
        if header == "retry-after":
            headers = {header: seconds, "x-ratelimit-remaining": 4000}
        else:
            headers = {
                header: math.ceil(self._limited_until),
                "x-ratelimit-remaining": 0,
            }
        raise Refusal(status, "API rate limit exceeded", headers=headers)

    def _describe_repository(self, request):
        return json_response({"full_name": self.repository, "default_branch": "main"})

    def _latest(self, request):
        full = [it for it in self.releases if not (it.draft or it.prerelease)]
        require(full, 404, "Not Found")
        return json_response(self._release_json(full[-1]))

    def _by_tag(self, request, tag):
        require(self.release(tag), 404, "Not Found")
        return json_response(self._release_json(self.release(tag)))

    def _by_id(self, release_id):
        found = [it for it in self.releases if it.id == int(release_id)]
        require(found, 404, "Not Found")
        return found[0]

    def _create(self, request):
        wanted = json.loads(request.body)
        require(wanted.get("tag_name"), 422, "missing_field", "Validation Failed")
        require(
            not self.release(wanted["tag_name"]),
            422,
            "already_exists",
            "Validation Failed",
        )
        kind = {name: wanted.get(name, False) for name in ["draft", "prerelease"]}
        release = self.add_release(wanted["tag_name"], body=wanted.get("body"), **kind)
        release.immutable = self.makes_immutable and not release.draft
        return json_response(self._release_json(release), 201)

    def _list(self, request):
        return json_response([self._release_json(it) for it in self.releases[::-1]])

    def _update(self, request, release_id):
        release = self._by_id(release_id)
        if release.draft and json.loads(request.body).get("draft") is False:
            taken = self.release(release.tag)
            require(not taken, 422, "already_exists", "Validation Failed")
            release.draft, release.immutable = False, self.makes_immutable
        return json_response(self._release_json(release))

    def _delete(self, request, release_id):
        self.releases.remove(self._by_id(release_id))
        return Response(204)

    def _list_assets(self, request, release_id):
        assets = self._by_id(release_id).assets
        size = min(int(request.query.get("per_page", 30)), 100)
        page, last = int(request.query.get("page", 1)), math.ceil(len(assets) / size)
        links = {"prev": page - 1} if page > 1 else {}
        links |= {"next": page + 1, "last": last} if page < last else {}
        link = ", ".join(
            f'<{self.url}{request.path}?per_page={size}&page={number}>; rel="{relation}"'
            for relation, number in links.items()
        )
        listed = [
            self._asset_json(it) for it in assets[(page - 1) * size : page * size]
        ]
        return json_response(listed, headers={"Link": link} if link else {})

    def _upload(self, request, release_id):
        release = self._by_id(release_id)
        require(request.headers["Content-Type"], 400, "Content-Type is required")
        refusal = "Cannot upload assets to an immutable release."
        require(not release.immutable, 422, "custom", refusal)
        require(request.body, 422, "custom", "size must be greater than or equal to 1")
        name = re.sub("[^A-Za-z0-9._-]+", ".", request.query.get("name", "")).strip(".")
        require(name, 422, "missing_field", "Validation Failed")
        taken = any(asset.name == name for asset in release.assets)
        require(not taken, 422, "already_exists", "Validation Failed")
        asset = self.add_asset(release, name, request.body)
        asset.label = request.query.get("label", "")
        return json_response(self._asset_json(asset), 201)

    def _get_asset(self, request, asset_id):
        _, asset = self.asset(asset_id)
        if request.headers["Accept"] == "application/octet-stream":
            return Response(
                302, headers={"Location": f"{self.url}/downloads/{asset.id}"}
            )
        return json_response(self._asset_json(asset))

    def _delete_asset(self, request, asset_id):
        release, asset = self.asset(asset_id)
        refusal = "Cannot delete asset from an immutable release"
        require(not release.immutable, 422, "custom", refusal)
        release.assets.remove(asset)
        return Response(204)

    def _release_json(self, release):
        path = f"/repos/{self.repository}/releases/{release.id}"
        return {
            "id": release.id,
            "tag_name": release.tag,
            "body": release.body,
            "draft": release.draft,
            "prerelease": release.prerelease,
            "immutable": release.immutable,
            "url": f"{self.url}{path}",
            "html_url": f"{self.url}/{self.repository}/releases/tag/{release.tag}",
            "assets_url": f"{self.url}{path}/assets",
            "upload_url": f"{self.url}/uploads{path}/assets{{?name,label}}",
            # Only the listing promises to be complete.
            "assets": [self._asset_json(asset) for asset in release.assets[:30]],
        }

    def _asset_json(self, asset):
        digest = f"sha256:{hashlib.sha256(asset.content).hexdigest()}"
        return {
            "id": asset.id,
            "name": asset.name,
            "label": asset.label,
            "state": asset.state,
            "size": len(asset.content),
            "digest": digest if asset.state == "uploaded" else None,
            "url": f"{self.url}/repos/{self.repository}/releases/assets/{asset.id}",
            "browser_download_url": f"{self.url}/downloads/{asset.id}",
        }
