"""An optional cache in Redis. While Redis is down, it is skipped."""

import time
from collections.abc import Awaitable
from typing import Any

import redis
import redis.asyncio

_KEEP_SECONDS = 3600
_REST_SECONDS = 5
_TIMEOUTS: dict[str, Any] = {"socket_timeout": 1, "socket_connect_timeout": 1}


class Cache:
    """Keeps each slide's entries in one Redis hash, so that they can be deleted together."""

    def __init__(self, redis_url: str | None) -> None:
        self._url = redis_url
        self._redis = redis.asyncio.Redis.from_url(redis_url, **_TIMEOUTS) if redis_url else None
        self._resting_until = 0.0

    async def get(self, slide_id: str, key: str) -> bytes | None:
        if client := self._client():
            value: bytes | None = await self._unless_down(client.hget(_hash_name(slide_id), key))
            return value
        return None

    async def put(self, slide_id: str, key: str, value: bytes) -> None:
        if client := self._client():
            pipeline = client.pipeline()
            pipeline.hset(_hash_name(slide_id), key, value)
            pipeline.expire(_hash_name(slide_id), _KEEP_SECONDS)
            await self._unless_down(pipeline.execute())

    def forget(self, slide_id: str) -> bool:
        """Delete a slide's entries, and return False if Redis did not confirm it.

        This blocks: use a thread.
        """
        try:
            if self._url:
                with redis.Redis.from_url(self._url, **_TIMEOUTS) as client:
                    client.unlink(_hash_name(slide_id))
        except redis.RedisError:
            return False
        return True

    async def close(self) -> None:
        if self._redis:
            await self._redis.aclose()

    def _client(self) -> redis.asyncio.Redis | None:
        return self._redis if time.monotonic() >= self._resting_until else None

    async def _unless_down(self, answer: Awaitable[Any]) -> Any:
        try:
            return await answer
        except redis.RedisError:
            self._resting_until = time.monotonic() + _REST_SECONDS
            return None


def _hash_name(slide_id: str) -> str:
    return f"milscope:cache:{slide_id}"
