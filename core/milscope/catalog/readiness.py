"""Whether a slide sent now would be analysed, and if not, what to mend."""

import shutil
from collections.abc import Callable

from milscope.catalog.broker import Broker
from milscope.catalog.database import Catalog
from milscope.catalog.removals import count_overdue_removals
from milscope.catalog.workers import count_live_workers
from milscope.errors import ErrorCode, MilscopeError
from milscope.schemas.api import Check, Readiness
from milscope.settings import Settings
from milscope.storage.free_space import require_room

NO_WORKER = (
    "No worker is alive, so jobs wait. Start one on the server, with `milscope up` or `milscope worker`."
)


def check_readiness(settings: Settings, catalog: Catalog) -> Readiness:
    def catalog_is_current() -> str:
        catalog.migrate()
        return "It answers, and its tables are up to date."

    def broker_answers() -> str:
        Broker(settings, catalog.folder).check()
        return "Redis answers." if settings.redis_url else "The embedded broker answers."

    def workers_are_alive() -> str:
        if count := count_live_workers(catalog):
            return f"{count} alive."
        raise MilscopeError(ErrorCode.UNAVAILABLE, NO_WORKER)

    def disk_has_room() -> str:
        require_room(settings, 0)
        return f"{shutil.disk_usage(settings.data_dir).free / 1e9:.1f} GB free."

    def nothing_is_overdue() -> str:
        if count := count_overdue_removals(catalog):
            raise MilscopeError(
                ErrorCode.UNAVAILABLE,
                f"Erasures that are overdue: {count}. Deleted data is still stored. The gateway's log says "
                "what could not be erased, and why. It keeps trying.",
            )
        return "None is overdue."

    checks = {
        "catalog": _check(catalog_is_current),
        "broker": _check(broker_answers),
        "workers": _check(workers_are_alive),
        "disk": _check(disk_has_room),
    }
    is_ready = all(check.ok for check in checks.values())
    checks["erasures"] = _check(nothing_is_overdue)  # one bad record must not take the service out of use
    return Readiness.model_validate({"ready": is_ready, "checks": checks})


def _check(describe: Callable[[], str]) -> Check:
    try:
        return Check(ok=True, detail=describe())
    except MilscopeError as error:
        return Check(ok=False, detail=error.message)
