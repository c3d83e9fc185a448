"""Whatever `clinfo` lists, `gpu_info()` lists, once."""

import re
import shutil
import sysconfig
from pathlib import Path

import support

LOADER = Path("/usr/lib", sysconfig.get_config_var("MULTIARCH") or "", "libOpenCL.so.1")
LIST = """report(connect().execute("SELECT driver, device, state FROM gpu_info() WHERE id IS NOT NULL").fetchall())"""


def listed(env):
    """The driver and the name of each device. Nothing is built."""
    rows = support.run_script(LIST, {"OCL_ICD_VENDORS": None, "UFSECP_DEVICES": "999", **env}).value
    assert all(state == "not_selected" for *_, state in rows)
    return [(driver, device) for driver, device, _ in rows]


def test_driver_that_only_the_loader_knows(tmp_path):
    # The real loader, made to read another variable: like one that was built with another folder of .icd files.
    loader = support.need(LOADER).read_bytes().replace(b"OPENCL_VENDOR_PATH", b"ONLY_THIS_LOADER_S")
    (tmp_path / LOADER.name).write_bytes(loader)
    ours, loaders = tmp_path / "ours", tmp_path / "loaders"
    for folder in (ours, loaders):
        folder.mkdir()
        shutil.copy(support.need(support.POCL_ICD), folder)
    shutil.copy(support.need(support.POCL_ICD.with_name("rusticl.icd")), loaders)
    env = {"OPENCL_VENDOR_PATH": ours, "ONLY_THIS_LOADER_S": loaders, "LD_LIBRARY_PATH": tmp_path}
    env |= {"RUSTICL_ENABLE": "llvmpipe", "OCL_ICD_VENDORS": None}

    expected = re.findall(r"Device #\d+: (.*)", support.run([support.need("clinfo"), "--list"], **env).stdout)
    (pocl_library, pocl), (no_library, rusticl) = listed(env)
    assert sorted([pocl, rusticl]) == sorted(expected)
    assert "pocl" in pocl_library and no_library is None and "llvmpipe" in rusticl


def test_driver_in_a_conda_environment(driver, tmp_path):
    shutil.copytree(driver.vendors, tmp_path / "conda/etc/OpenCL/vendors")
    assert (str(driver.library), "Faulty GPU") in listed({"CONDA_PREFIX": tmp_path / "conda"})


def test_registered_driver_needs_no_loader(driver, tmp_path):
    (tmp_path / LOADER.name).touch()
    env = {"OCL_ICD_VENDORS": "", "OPENCL_VENDOR_PATH": driver.vendors, "LD_LIBRARY_PATH": tmp_path}
    result = driver.run('report(outcome(scan=scan("gpu")))', env=env)
    assert [device["state"] for device in result["devices"] if device["device"] == "Faulty GPU"] == ["ready"]
    assert all(device["driver"] for device in result["devices"]) and result["scan"]["rows_cpu"] == 0
