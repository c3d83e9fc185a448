"""The first words of `ufsecp doctor`: what will do the scanning, why, and what to do about it."""

from typing import Any, Literal, NamedTuple

Device = dict[str, Any]
"""A row of `gpu_info()`."""


class Verdict(NamedTuple):
    verdict: str
    advice: str | None
    """None when nothing needs to be done."""
    scanner: Literal["gpu", "cpu", "none"]


def reach(settings: dict[str, str], devices: list[Device]) -> Verdict:
    ready = [device for device in devices if device["state"] == "ready"]
    if settings["backend"] == "cpu":
        has_choice = bool(ready) or any(map(_is_gpu, devices))
        advice = "To let scans use a device, set UFSECP_BACKEND=auto in the environment." if has_choice else None
        return Verdict("The CPU will do the scanning, because the backend setting is 'cpu'.", advice, "cpu")
    if ready:
        failed = min(filter(_has_failed, devices), key=_relevance, default=None)
        return _of_ready(ready, failed, settings["backend"])
    why, advice = _why_none(min(devices, key=_relevance), settings["devices"])
    if settings["backend"] == "gpu":
        advice = f"To scan on the CPU, set UFSECP_BACKEND=auto in the environment. {advice}"
        return Verdict(f"Scans will fail, because the backend setting is 'gpu' and {why}.", advice, "none")
    return Verdict(f"The CPU will do the scanning, because {why}.", advice, "cpu")


def _is_gpu(device: Device) -> bool:
    return bool(device["type"] == "gpu")


def _has_failed(device: Device) -> bool:
    """A driver that merely finds no device is normal, since distributions install drivers for every make of GPU."""
    return device["state"] not in ("ready", "not_selected", "no_device") and bool(device["driver"] or device["device"])


def _relevance(device: Device) -> tuple[bool, ...]:
    """The least is the likeliest to stand between the user and a GPU."""
    return not _is_gpu(device), not _has_failed(device), device["state"] == "not_selected"


def _name(device: Device) -> str:
    return str(device["device"] or f"the driver {device['driver']}")


def _out_of_use(device: Device) -> str:
    return f"{_name(device)} is not in use ({device['reason']})"


def _of_ready(ready: list[Device], failed: Device | None, backend: str) -> Verdict:
    # A processor behind OpenCL is slower than the CPU's own arithmetic, so `auto` gives it little.
    is_gpu = backend == "gpu" or any(device["type"] != "cpu" for device in ready)
    names = " and ".join(map(_name, ready))
    passed = "it passed its self-test" if len(ready) == 1 else "they passed their self-tests"
    said = f"{names} will do the scanning, because {passed}"
    if not is_gpu:
        said = f"The CPU will do most of the scanning, because no GPU is ready, and {names} runs on the same processor"
    scanner: Literal["gpu", "cpu"] = "gpu" if is_gpu else "cpu"
    if failed is not None:
        return Verdict(f"{said}, but {_out_of_use(failed)}.", failed["hint"], scanner)
    for device in ready:
        if device["reason"]:
            return Verdict(f"{said}, but it is held back ({device['reason']}).", device["hint"], scanner)
    return Verdict(f"{said}.", None, scanner)


def _why_none(obstacle: Device, devices_setting: str) -> tuple[str, str]:
    """Why no device is ready, and what to do about it."""
    if _has_failed(obstacle) or _is_gpu(obstacle) or (obstacle["device"] and devices_setting != "gpus"):
        return _out_of_use(obstacle), obstacle["hint"]
    if obstacle["state"] == "not_selected":
        return "no GPU was found", "If this machine has a GPU, install its OpenCL driver."
    if obstacle["state"] == "no_device":
        return f"no GPU was found by {_name(obstacle)}", obstacle["hint"]
    return obstacle["reason"], obstacle["hint"]
