import sys

# OpenVINO and NNCF report their use unless this module fails to import. It is blocked here, ahead of
# every module that imports them, because nothing may leave a machine that holds patient data.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
