"""A rendered file in the project's private folder."""

from pathlib import Path

from pulumi import dynamic

from kubestrata.base.data import Object


class FileProvider(dynamic.ResourceProvider):
    serialize_as_secret_always = False

    def create(self, props: Object) -> dynamic.CreateResult:
        path = Path(props["path"])
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(props["content"], encoding="utf-8")
        return dynamic.CreateResult(props["path"], props)

    def read(self, id_: str, props: Object) -> dynamic.ReadResult:
        """A missing file is no drift: a fresh clone has none, and the runner writes them when it needs them."""
        path = Path(props["path"])
        content = path.read_text(encoding="utf-8", errors="replace") if path.is_file() else props["content"]
        return dynamic.ReadResult(id_, props | {"content": content})

    def diff(self, _id: str, olds: Object, news: Object) -> dynamic.DiffResult:
        return dynamic.DiffResult(changes=olds["content"] != news["content"])

    def update(self, _id: str, _olds: Object, news: Object) -> dynamic.UpdateResult:
        return dynamic.UpdateResult(self.create(news).outs)

    def delete(self, _id: str, props: Object) -> None:
        Path(props["path"]).unlink(missing_ok=True)
