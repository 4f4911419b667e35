"""S3, with fewer requests than the general methods of s3fs would make."""

from __future__ import annotations

from .loop import slot
from .store import Entry, Span, Store, entry_of_info


class S3Store(Store):
    checks_reads = True

    async def may_be_folder(self, path: str) -> bool:
        """s3fs would first ask for a file of that name."""
        bucket, key, _ = self._system.split_path(self._native(path))
        request = {"Bucket": bucket, "Prefix": f"{key}/", "MaxKeys": 1, **self._system.req_kw}
        async with slot():
            return bool((await self._system._call_s3("list_objects_v2", **request)).get("Contents"))

    async def read(self, path: str, entry: Entry, span: Span) -> bytes:
        """Do as ``cat_file`` does, and look at the version that comes with the answer."""
        from s3fs.core import _error_wrapper, version_id_kw

        bucket, key, version = self._system.split_path(self._native(path))
        request = {"Bucket": bucket, "Key": key, "Range": f"bytes={span.start}-{span.stop - 1}"}
        request |= {**version_id_kw(version), **self._system.req_kw}

        async def attempt() -> tuple[Entry, bytes]:
            answer = await self._system._call_s3("get_object", **request)
            try:
                size = answer.get("ContentRange", "").rpartition("/")[2] or answer["ContentLength"]
                return entry_of_info({**answer, "type": "file", "size": size}), await answer["Body"].read()
            finally:
                answer["Body"].close()

        async with slot():
            now, data = await _error_wrapper(attempt, retries=self._system.retries)
        entry.require_same(now)
        return bytes(data)
