"""The Celery broker. Its messages only wake workers, which then take their jobs from the catalog."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

import redis
import sqlalchemy as sa
from celery import Celery
from kombu.connection import Connection
from kombu.exceptions import KombuError

from milscope.errors import ErrorCode, MilscopeError
from milscope.settings import Settings
from milscope.storage.data_folder import DataFolder
from milscope.storage.locks import locked

TASK_NAME = "milscope.run_waiting_jobs"
_QUEUE = "milscope"
_TIMEOUT_SECONDS = 3


class Broker:
    def __init__(self, settings: Settings, folder: DataFolder) -> None:
        self._sqlite_path = None if settings.redis_url else folder.catalog / "broker.sqlite"
        # Without these limits, publishing to a frozen Redis blocks for over 30 s.
        options = {"max_retries": 0}
        if settings.redis_url:
            options |= {"socket_timeout": _TIMEOUT_SECONDS, "socket_connect_timeout": _TIMEOUT_SECONDS}
            # If Redis missed an acknowledgement, the worker's one prefetch would stay in use, and it would
            # get no more messages.
            options |= {"ack_emulation": False}
        url = settings.redis_url or f"sqla+{sa.URL.create('sqlite', database=str(self._sqlite_path))}"
        self.celery = Celery("milscope", set_as_current=False)
        self.celery.conf.update(
            # These two win over a CELERY_BROKER_URL that is set for another program.
            broker_read_url=url,
            broker_write_url=url,
            broker_transport_options=options,
            broker_connection_retry_on_startup=True,
            broker_connection_max_retries=None,
            task_publish_retry=False,
            task_default_queue=_QUEUE,
            task_ignore_result=True,
            worker_prefetch_multiplier=1,
            worker_enable_remote_control=False,
        )
        if self._sqlite_path:
            # The transport creates its tables on first use, which two processes must not do at once.
            with locked(folder.catalog / "broker.lock"):
                self.check()

    def check(self) -> None:
        with self._connected() as connection:
            _waiting_messages(connection)

    def wake(self, workers: int) -> None:
        with self._connected() as connection:
            for _ in range(workers - _waiting_messages(connection)):
                self.celery.send_task(TASK_NAME, connection=connection, ignore_result=True)

    def remove_delivered(self) -> None:
        """Delete delivered messages, which the SQLite transport would keep forever."""
        if self._sqlite_path:
            with closing(sqlite3.connect(self._sqlite_path, isolation_level=None)) as database:
                database.execute("DELETE FROM kombu_message WHERE NOT visible")

    @contextmanager
    def _connected(self) -> Iterator[Connection]:
        try:
            with self.celery.connection_for_write() as connection:
                yield connection
        except (KombuError, redis.RedisError, sa.exc.OperationalError) as error:
            remedy = (
                "Check the data folder's disk" if self._sqlite_path else "Check Redis and MILSCOPE_REDIS_URL"
            )
            raise MilscopeError(
                ErrorCode.UNAVAILABLE, f"The broker does not answer ({error}). {remedy}; jobs wait meanwhile."
            ) from error


def _waiting_messages(connection: Connection) -> int:
    count: int = connection.default_channel.queue_declare(_QUEUE).message_count
    return count
