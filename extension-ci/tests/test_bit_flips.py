"""One flipped bit in a launch never loses a payment and never changes a result. See ../faulty-driver/flips.h."""

import pytest

from flips import BUFFERS, SITES

#: Together they make 10,000.
FLIPS = {"one_wallet": 3000, "many_wallets": 1000, "many_labels": 3000, "curve_functions": 3000}
#: What each case's kernels never call.
UNUSED = {"curve_functions": {"sha256_compress", "prefix_of", "entry_load"}}


def flip(driver, cases, fault=""):
    """For each case and target: how many bits were flipped, how many were counted, and how many changed the result."""
    script = f"import flips; report({{case: flips.run(con, case, count) for case, count in {cases}.items()}})"
    orders = driver.library.with_name("orders")
    orders.write_bytes(bytes(4096))
    # One thread, so that the kernels' calls are counted in one order. A flipped count can make a kernel run for hours.
    env = {"FLIPS_FILE": orders, "POCL_MAX_PTHREAD_COUNT": 1}
    settings = {"backend": "gpu", "variable_time": "true", "driver_timeout": 5, "build_timeout": 550}
    return driver.run(script, fault, env, timeout=1500, **settings)


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("case", FLIPS)
def test_no_flipped_bit_changes_a_result(driver, case):
    tallies = flip(driver, {case: FLIPS[case]})[case]
    print(tallies)
    assert {target: tally["wrong"] for target, tally in tallies.items() if tally["wrong"]} == {}
    assert sum(tally["flipped"] for tally in tallies.values()) == FLIPS[case]
    noticed = {target for target, tally in tallies.items() if tally["counted"]}
    # A wrong prefix shows only where it hides a payment, which the test above asks about.
    assert noticed | {"prefix_of"} >= {*BUFFERS, *SITES} - UNUSED.get(case, set())
    if case != "curve_functions":
        assert sum(tally["single_rows"] for tally in tallies.values()) > 0


@pytest.mark.timeout(1800)
def test_payments_are_lost_without_the_checks(driver):
    tallies = flip(driver, {"one_wallet": 300}, "build_unchecked")["one_wallet"]
    assert sum(tally["wrong"] for tally in tallies.values()) > 0
