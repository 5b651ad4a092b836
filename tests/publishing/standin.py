"""A stand-in for the Hub on loopback. It answers the requests that `huggingface_hub` makes, as its source expects."""

import base64
import hashlib
import json
import re
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import yaml

TOKEN = "hf_inventedTokenForTests"
REPO = r"(?P<name>[^/]+/[^/]+?)"


@dataclass
class Repo:
    private: bool = False
    gated: str | bool = False
    """False, "auto" or "manual"."""
    commits: dict = field(default_factory=dict)
    """The files of each commit, oldest first."""

    @property
    def head(self):
        return list(self.commits)[-1]

    @property
    def files(self):
        return self.commits[self.head]

    def commit(self, files):
        self.commits[hashlib.sha1(repr((len(self.commits), files)).encode()).hexdigest()] = files
        return self.head


@dataclass
class Reply:
    """A failure in the Hub's own form. A body of bytes is a proxy's HTML page."""

    status: int
    body: str | bytes = "Refused"
    headers: dict = field(default_factory=dict)


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repos, self.blobs = {}, {}
        self.served = []
        """The name and the bytes sent of each file download."""
        self.faults = []
        """Pairs of a pattern and a status, a `Reply` or "drop". The next request that matches gets that, once."""
        self.has_xet = False
        """Whether Parquet goes through Xet storage, which here takes uploads and keeps nothing."""
        self.after_listing = None

    def add(self, name, folder, **options):
        repo = self.repos[name] = Repo(**options)
        repo.commit({p.relative_to(folder).as_posix(): p.read_bytes() for p in folder.rglob("*") if p.is_file()})
        return repo


class Refusal(Exception):
    pass


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self):
        url = urlsplit(self.path)
        self.query, self.drop = parse_qs(url.query), False
        self.body = self.read_body()
        routes = {
            "POST /api/repos/create": self.create,
            "POST /api/validate-yaml": self.validate_yaml,
            f"POST /api/datasets/{REPO}/preupload/(?P<revision>[^/]+)": self.preupload,
            f"POST /api/datasets/{REPO}/commit/(?P<revision>[^/]+)": self.commit,
            f"POST /api/datasets/{REPO}/paths-info/(?P<revision>[^/]+)": self.paths_info,
            f"POST /datasets/{REPO}.git/info/lfs/objects/batch": self.lfs_batch,
            "PUT /blobs/(?P<oid>.+)": self.put_blob,
            f"PUT /api/datasets/{REPO}/settings": self.settings,
            f"GET /api/datasets/{REPO}/xet-(?:read|write)-token/(?P<revision>[^/]+)": self.xet_token,
            "POST /xet/v1/xorbs/.+": lambda: self.send({"was_inserted": True}),
            "POST /xet(?:/v1)?/shards": lambda: self.send({"result": 1}),
            f"GET /api/datasets/{REPO}/tree/(?P<revision>[^/]+)/?(?P<path>.*)": self.tree,
            f"GET /api/datasets/{REPO}(?:/revision/(?P<revision>[^/]+))?": self.info,
            f"(?:GET|HEAD) /(?:datasets/)?{REPO}/resolve/(?P<revision>[^/]+)/(?P<path>.+)": self.resolve,
        }
        request = f"{self.command} {url.path}"
        try:
            if fault := next((f for f in self.server.faults if re.search(f[0], request)), None):
                self.server.faults.remove(fault)
                self.drop = fault[1] == "drop"
                if not self.drop:
                    return self.fail(fault[1] if isinstance(fault[1], Reply) else Reply(fault[1]))
            for pattern, route in routes.items():
                if match := re.fullmatch(pattern, request):
                    return route(**{key: value and unquote(value) for key, value in match.groupdict().items()})
            raise Refusal(404, "")
        except Refusal as refusal:
            self.fail(Reply(refusal.args[0], headers={"X-Error-Code": refusal.args[1]}))

    do_GET = do_HEAD = do_POST = do_PUT = answer

    def read_body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length") or 0))
        body = b""
        while chunk := self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2]:
            body += chunk
        return body

    def fail(self, reply):
        if isinstance(reply.body, bytes):
            return self.send(reply.body, reply.status, {"Content-Type": "text/html", **reply.headers})
        self.send({"error": reply.body}, reply.status, {"X-Error-Message": reply.body, **reply.headers})

    def send(self, content, status=200, headers=None):
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(data), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data[: len(data) // 2] if self.drop else data)

    @property
    def is_owner(self):
        return self.headers.get("Authorization") == f"Bearer {TOKEN}"

    def find(self, name, revision=None, write=False):
        repo = self.server.repos.get(name)
        if repo is None or (repo.private and not self.is_owner):
            raise Refusal(404 if self.is_owner else 401, "RepoNotFound")
        if write and not self.is_owner:
            raise Refusal(403, "")
        commit = repo.head if revision in (None, "main") else revision
        if commit not in repo.commits:
            raise Refusal(404, "RevisionNotFound")
        return repo, commit, repo.commits[commit]

    def info(self, name, revision):
        repo, commit, files = self.find(name, revision)
        siblings = [{"rfilename": path, "size": len(data)} for path, data in files.items()]
        if self.server.after_listing:
            self.server.after_listing()
        self.send({"id": name, "sha": commit, "private": repo.private, "gated": repo.gated, "siblings": siblings})

    def entries(self, files):
        folders = {path[: match.start()] for path in files for match in re.finditer("/", path)}
        found = {path: {"type": "directory", "size": 0, "oid": "0" * 40} for path in sorted(folders)}
        for path, data in files.items():
            found[path] = {"type": "file", "size": len(data), "oid": hashlib.sha1(data).hexdigest()}
        last = {"id": "0" * 40, "title": "Upload", "date": "2026-01-01T00:00:00.000Z"}
        return {path: {"path": path, "lastCommit": last, **entry} for path, entry in found.items()}

    def tree(self, name, revision, path):
        prefix, deep = f"{path}/" if path else "", self.query.get("recursive", [""])[0].lower() == "true"
        inside = [e for p, e in self.entries(self.find(name, revision)[2]).items() if p.startswith(prefix)]
        if not inside:
            raise Refusal(404, "EntryNotFound")
        self.send([entry for entry in inside if deep or "/" not in entry["path"][len(prefix) :]])

    def paths_info(self, name, revision):
        asked = json.loads(self.body) if self.body.startswith(b"{") else parse_qs(self.body.decode())
        entries = self.entries(self.find(name, revision)[2])
        self.send([entries[path] for path in asked["paths"] if path in entries])

    def resolve(self, name, revision, path):
        repo, commit, files = self.find(name, revision)
        if repo.gated and not self.is_owner:
            raise Refusal(401, "GatedRepo")
        if path not in files:
            raise Refusal(404, "EntryNotFound")
        data, status = files[path], 200
        headers = {"X-Repo-Commit": commit, "ETag": f'"{hashlib.sha1(data).hexdigest()}"'}
        if self.server.has_xet and path.endswith(".parquet"):
            route = f"{self.server.url}/api/datasets/{name}/xet-read-token/{commit}"
            headers |= {"X-Xet-Hash": hashlib.sha256(data).hexdigest(), "X-Xet-Refresh-Route": route}
        if wanted := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", "")):
            start, end = int(wanted[1]), min(int(wanted[2] or len(data)) + 1, len(data))
            headers["Content-Range"] = f"bytes {start}-{end - 1}/{len(data)}"
            data, status = data[start:end], 206
        if self.command == "GET":
            self.server.served.append((path, len(data)))
        self.send(data, status, headers)

    def create(self):
        if not self.is_owner:
            raise Refusal(401, "")
        asked = json.loads(self.body)
        name = f"{asked['organization']}/{asked['name']}"
        assert asked["type"] == "dataset" and name not in self.server.repos
        self.server.repos[name] = Repo(private=asked.get("private") or asked.get("visibility") == "private")
        self.server.repos[name].commit({".gitattributes": b"*.parquet filter=lfs\n"})
        self.send({"url": f"{self.server.url}/datasets/{name}"})

    def settings(self, name):
        self.find(name, write=True)[0].gated = json.loads(self.body)["gated"]
        self.send({})

    def xet_token(self, name, revision):
        self.find(name, revision)
        url, expiry = f"{self.server.url}/xet", 2**32
        headers = {"X-Xet-Cas-Url": url, "X-Xet-Access-Token": TOKEN, "X-Xet-Token-Expiration": expiry}
        self.send({"casUrl": url, "accessToken": TOKEN, "exp": expiry}, headers=headers)

    def validate_yaml(self):
        assert yaml.safe_load(json.loads(self.body)["content"].split("---\n")[1])["configs"]
        self.send({})

    def preupload(self, name, revision):
        self.find(name, revision, write=True)
        paths = [file["path"] for file in json.loads(self.body)["files"]]
        modes = {path: "lfs" if path.endswith(".parquet") else "regular" for path in paths}
        self.send({"files": [{"path": p, "uploadMode": mode, "shouldIgnore": False} for p, mode in modes.items()]})

    def lfs_batch(self, name):
        self.find(name, write=True)
        objects = json.loads(self.body)["objects"]
        for each in objects:
            each["actions"] = {"upload": {"href": f"{self.server.url}/blobs/{each['oid']}"}}
        self.send({"transfer": "xet" if self.server.has_xet else "basic", "objects": objects})

    def put_blob(self, oid):
        assert hashlib.sha256(self.body).hexdigest() == oid
        self.server.blobs[oid] = self.body
        self.send({})

    def commit(self, name, revision):
        repo, parent, files = self.find(name, revision, write=True)
        files = dict(files)
        for line in map(json.loads, self.body.splitlines()):
            kind, value = line["key"], line["value"]
            if kind == "header" and value.get("parentCommit", parent) != parent:
                raise Refusal(412, "")
            if kind == "file":
                files[value["path"]] = base64.b64decode(value["content"])
            elif kind == "lfsFile":
                files[value["path"]] = b"" if self.server.has_xet else self.server.blobs[value["oid"]]
            elif kind == "deletedFile":
                del files[value["path"]]
        commit = repo.commit(files)
        self.send({"commitOid": commit, "commitUrl": f"{self.server.url}/datasets/{name}/commit/{commit}"})
