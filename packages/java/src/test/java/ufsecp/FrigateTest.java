package ufsecp;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.nio.file.Path;
import java.time.Duration;
import java.util.HexFormat;
import java.util.List;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** The extension as Frigate uses it. The device is PoCL. */
class FrigateTest {
    private static final Wallet WALLET = Index.WALLETS.get(3);
    private static final String NEWEST = " FROM ufsecp_scans() ORDER BY id DESC LIMIT 1";

    private Index index;

    @BeforeEach
    void open(@TempDir Path folder) throws Exception {
        index = new Index(folder, 50);
        assertEquals("opencl (1 device)", index.text("SELECT ufsecp_backend()"));
    }

    @AfterEach
    void close() throws Exception {
        index.close();
    }

    @ParameterizedTest
    @CsvSource({"cpu, 0 4000", "gpu, 4000 0"})
    void findsThePaymentsInARangeOfAReadOnlyDatabase(String backend, String rowsByBackend) throws Exception {
        List<Index.Row> expected = index.payments(WALLET, 500, 4499);
        assertEquals(4, expected.size());
        assertEquals(expected, index.scan(WALLET, 500, 4499, backend));
        assertEquals(rowsByBackend, index.text("SELECT rows_gpu || ' ' || rows_cpu" + NEWEST));
        assertEquals("-1.0", index.text("SELECT ufsecp_progress(?)", (Object) WALLET.scanKey()));
    }

    @Test
    void keepsItsDeviceWhenTheDatabaseIsReopened() throws Exception {
        String processed = "SELECT rows_processed FROM gpu_info(wait := false) WHERE state = 'ready'";
        for (int block = 0; block < 4; block++) {
            long before = Long.parseLong(index.text(processed));
            index.addBlocks(1);
            int last = index.rows() - 1;
            assertEquals(index.payments(WALLET, 4000, last), index.scan(WALLET, 4000, last, "gpu"));
            assertTrue(Long.parseLong(index.text(processed)) >= before + last - 3999);
        }
    }

    @Test
    void scansChosenTransactionsOfASecondDatabaseInMemory() throws Exception {
        try (var mempool = Index.open("jdbc:duckdb:", false)) {
            List<Index.Row> paid = Index.insertBlocks(mempool, 0, 20);
            Object[] txids = List.of(paid.get(4), paid.get(13)).stream()
                    .map(row -> HexFormat.of().parseHex(row.txid()))
                    .toArray();
            var scan = Index.prepare(
                    mempool,
                    "SELECT txid, tweak_key, height FROM ufsecp_scan((SELECT txid, height, tweak_key, outputs FROM tweak"
                            + " WHERE height >= ? AND txid IN (SELECT unnest(?))), ?, ?, [?], batch_size := ?,"
                            + " backend := ?) ORDER BY height",
                    0,
                    mempool.createArrayOf("BLOB", txids),
                    WALLET.scanKey(),
                    Wallet.raw(WALLET.spend()),
                    Wallet.raw(WALLET.label(0)),
                    300_000,
                    "cpu");
            assertEquals(List.of(paid.get(13)), Index.rowsOf(scan));
            assertEquals("2", index.text("SELECT rows_cpu" + NEWEST));
        }
    }

    @ParameterizedTest
    @ValueSource(strings = {"auto", "cpu", "gpu"})
    void aCancelledScanIsInterruptedAndTheNextOneIsRight(String backend) throws Exception {
        Traffic.cancel(index, WALLET, backend, Integer.MAX_VALUE);
        assertEquals("stopped", index.text("SELECT state" + NEWEST));
        assertEquals("-1.0", index.text("SELECT ufsecp_progress(?)", (Object) WALLET.scanKey()));
        assertEquals(index.payments(WALLET, 0, 999), index.scan(WALLET, 0, 999, backend));
    }

    @Test
    void servesTenClientsWhileBlocksArrive() throws Exception {
        Traffic traffic = new Traffic(index, Duration.ofMillis(50), Duration.ofSeconds(1));
        traffic.run(Duration.ofSeconds(5));
        assertTrue(traffic.counts.get("payments found") > 0, traffic.counts.toString());
    }
}
