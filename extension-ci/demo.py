"""Scans generated transactions, with one real signet payment among them, and shows which device did the work."""

import time

import ufsecp
from ufsecp import sample

ROWS = 250_000
# The public test wallet whose scan secret is 32 bytes of 01, and its payment in signet block 295125.
SCAN_KEY = "01" * 32
SPEND_KEY = "024d4b6cd1361032ca9bd2aeb9d900aa4d45d9ead80ac9423374c451a7254d0766"
TXID = "93a9b81f81244f8e6be29d8d6b0a9dbe6d6de6d2d4b018001ebf855bc870be88"
TWEAK = "035bd0e67734121fcb64c8f6c377c69fa2ca80403cd4efd3d8a55579086ace31c8"
OUTPUT = "dbd93fdd869e3522405749a594c2e3f4833ac98d0f4e70da6e7294f6623258c3"
QUERY = """\
SELECT lower(hex(txid)) AS txid, height, output_index, lower(hex(spend_tweak)) AS spend_tweak
FROM sp_scan((SELECT txid, height, tweak_key, outputs FROM transactions), $scan_key, $spend_key)"""


def main() -> None:
    connection = ufsecp.connect()
    connection.execute("SET enable_progress_bar = false")
    print(f"Generating {ROWS:,} transactions and adding a real one from signet...", flush=True)
    sample.create_tile(connection, ROWS)
    sample.create_table(connection, "transactions", ROWS, "compressed", "keys")
    connection.execute(
        "INSERT INTO transactions VALUES (unhex(?), 295125, unhex(?), [unhex(?)])", [TXID, TWEAK, OUTPUT]
    )
    print("Backend:", connection.execute("SELECT ufsecp_backend()").fetchall()[0][0])

    print(f"\n{QUERY};\n", flush=True)
    start = time.perf_counter()
    payments = connection.execute(QUERY, {"scan_key": SCAN_KEY, "spend_key": SPEND_KEY}).fetchall()
    seconds = time.perf_counter() - start
    for txid, height, output_index, spend_tweak in payments:
        print(f"Payment found\n  txid          {txid}\n  height        {height}")
        print(f"  output_index  {output_index}\n  spend_tweak   {spend_tweak}")
    print(f"\nScanned {ROWS + 1:,} rows in {seconds:.2f} s: {(ROWS + 1) / seconds:,.0f} rows/s\n\ngpu_info():")
    devices = connection.sql("SELECT driver, device, state, rows_processed, reason, hint FROM gpu_info()")
    for device in devices.fetchall():
        fields = zip(devices.columns, device, strict=True)
        print(*(f"  {name:15} {value}" for name, value in fields if value is not None), "", sep="\n")
    if [txid for txid, *_ in payments] != [TXID]:
        raise SystemExit("The scan should have found exactly the signet payment.")


if __name__ == "__main__":
    main()
