"""One flipped bit in a launch never loses a payment and never changes a result. See ../faulty-driver/flips.h."""

import pytest

from flips import BUFFERS, SITES, TARGETS

#: Together they make 10,000.
FLIPS = {"one_wallet": 3300, "many_wallets": 500, "many_labels": 3200, "curve_functions": 3000}
#: Where no flip need be noticed. A wrong prefix shows only where it hides a payment, the curve functions' kernels do
#: not scan, and many wallets get so few flips that all may fall where a bit seldom matters.
SELDOM = {"prefix_of", "prefix_load"}
UNNOTICED = {
    "curve_functions": {"sha256_compress", "entry_load", "step_load", "layout_word"},
    "many_wallets": {"output", "proof", "table", "fe_canonical"},
}


def run(driver, call, fault=""):
    orders = driver.library.with_name("orders")
    orders.write_bytes(bytes(4096))
    # One thread, so that the kernels' calls are counted in one order. A flipped count can make a kernel run for hours.
    env = {"FLIPS_FILE": orders, "POCL_MAX_PTHREAD_COUNT": 1}
    settings = {"backend": "gpu", "variable_time": "true", "driver_timeout": 5, "build_timeout": 550}
    return driver.run(f"import flips; report(flips.{call})", fault, env, timeout=1500, **settings)


def flip(driver, case, count, fault="", targets=TARGETS):
    """For each target: how many bits were flipped, how many were counted, and which changed the result."""
    return run(driver, f"at_random(con, {case!r}, {count}, {targets}, until_wrong={bool(fault)})", fault)


def check_every_call(driver, case, site, bits):
    """No result changes when one of `bits` flips in a call of `site`, and the flips are really noticed."""
    tally = run(driver, f"in_every_call(con, {case!r}, {site!r}, {bits})")
    assert tally["wrong"] == [] and tally["counted"] > tally["flipped"] / 3 > 0


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("case", FLIPS)
def test_no_flipped_bit_changes_a_result(driver, case):
    tallies = flip(driver, case, FLIPS[case])
    print(tallies)
    assert {target: tally["wrong"] for target, tally in tallies.items() if tally["wrong"]} == {}
    assert sum(tally["flipped"] for tally in tallies.values()) == FLIPS[case]
    noticed = {target for target, tally in tallies.items() if tally["counted"]}
    assert noticed >= {*BUFFERS, *SITES} - SELDOM - UNNOTICED.get(case, set())
    if case != "curve_functions":
        assert sum(tally["single_rows"] for tally in tallies.values()) > 0


@pytest.mark.timeout(1800)
def test_no_flip_in_a_quotient_makes_its_two_checks_cancel(driver):
    tally = flip(driver, "quotients", 1500, targets=["u256_again"])["u256_again"]
    # A flip in a known row that is invalid anyway changes nothing, and is not counted.
    assert (tally["flipped"], tally["wrong"]) == (1500, []) and tally["counted"] > 1000


@pytest.mark.timeout(1800)
def test_no_point_is_misread_as_one_of_another_form(driver):
    # The forms differ in their two lowest bits.
    check_every_call(driver, "curve_functions", "word_load", [0, 1])


@pytest.mark.timeout(1800)
def test_no_coordinate_is_misread_as_zero(driver):
    check_every_call(driver, "special_points", "u256_load", [0])


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("case", ["one_wallet", "curve_functions"])
def test_no_sum_is_taken_for_infinity(driver, case):
    # A sum starts with a z of 0 or 1. These are the first and the last bit of z, in three coordinates of nine words.
    check_every_call(driver, case, "partial_of", [2 * 9 * 32, 3 * 9 * 32 - 1])


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("case", ["one_wallet", "many_wallets", "many_labels"])
def test_payments_are_lost_without_the_checks(driver, case):
    tallies = flip(driver, case, 2000, "build_unchecked", ["scratch", "lazy_reduce", "entry_load"])
    assert any(tally["wrong"] for tally in tallies.values())


@pytest.mark.timeout(1800)
def test_payments_are_lost_if_words_are_read_only_once(driver):
    assert flip(driver, "one_wallet", 2000, "build_trusting", ["word_load"])["word_load"]["wrong"]
