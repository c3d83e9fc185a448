package ufsecp;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.SQLTimeoutException;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentSkipListMap;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorCompletionService;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import org.duckdb.DuckDBConnection;

/** A Frigate server's load: ten clients that scan, poll progress and cancel, while blocks arrive. All is checked. */
final class Traffic {
    interface Step {
        void run() throws Exception;
    }

    private static final List<String> BACKENDS = List.of("auto", "gpu", "cpu");

    final Map<String, Long> counts = new ConcurrentSkipListMap<>();
    private final Index index;
    private final ExecutorService threads = Executors.newCachedThreadPool();
    private final ExecutorCompletionService<Void> loops = new ExecutorCompletionService<>(threads);
    private final CountDownLatch stop = new CountDownLatch(1);
    private int loopCount;

    Traffic(Index index, Duration clientPause, Duration blockPause) {
        this.index = index;
        for (Wallet wallet : Index.WALLETS) {
            Random random = new Random(wallet.scan().longValue());
            every(clientPause, () -> request(wallet, random));
        }
        every(blockPause, () -> {
            index.addBlocks(1);
            count("blocks written, each between two reopenings", 1);
        });
    }

    /** Repeats a step on a thread of its own until the run ends. */
    void every(Duration pause, Step step) {
        Callable<Void> loop = () -> {
            do {
                step.run();
            } while (!stop.await(pause.toMillis(), TimeUnit.MILLISECONDS));
            return null;
        };
        loops.submit(loop);
        loopCount++;
    }

    /** Ends after this long, or at the first failed check. */
    void run(Duration length) throws Exception {
        var failed = loops.poll(length.toMillis(), TimeUnit.MILLISECONDS);
        stop.countDown();
        threads.shutdown();
        if (failed != null) {
            failed.get();
        }
        for (int i = 0; i < loopCount; i++) {
            loops.take().get();
        }
    }

    void count(String what, long amount) {
        counts.merge(what, amount, Long::sum);
    }

    private void request(Wallet wallet, Random random) throws Exception {
        String backend = BACKENDS.get(random.nextInt(BACKENDS.size()));
        if (random.nextInt(10) == 0) {
            count("progress polls", cancel(index, wallet, backend, random.nextInt(20)));
            count("scans cancelled", 1);
            return;
        }
        int from = random.nextInt(index.rows());
        int to = Math.min(index.rows() - 1, from + random.nextInt(3000));
        List<Index.Row> expected = index.payments(wallet, from, to);
        assertEquals(expected, index.scan(wallet, from, to, backend), backend + " from " + from + " to " + to);
        count("scans checked", 1);
        count("rows scanned", to - from + 1);
        count("payments found", expected.size());
    }

    /**
     * Starts a scan that would not end, and cancels it once it has advanced, or once it is running and has been polled
     * {@code patience} times. Returns the polls made.
     */
    static int cancel(Index index, Wallet wallet, String backend, int patience) throws Exception {
        return index.read(connection -> {
            // The total is far too low, and progress must stay below 100 all the same.
            try (PreparedStatement scan = Index.prepareScan(connection, "endless", wallet, 0, 999, backend);
                    Connection poller = ((DuckDBConnection) connection).duplicate()) {
                var result = new FutureTask<>(scan::executeQuery);
                new Thread(result).start();
                int polls = 0;
                try {
                    for (double last = -1; (last < 0 || last == 0 && polls < patience) && !result.isDone(); polls++) {
                        Thread.sleep(5);
                        double now = progress(poller, wallet);
                        assertTrue(last <= now && now < 100, "progress went from " + last + " to " + now);
                        last = now;
                    }
                } finally {
                    scan.cancel();
                }
                Throwable error = assertThrows(ExecutionException.class, result::get).getCause();
                assertInstanceOf(SQLTimeoutException.class, error, error.toString());
                assertTrue(error.getMessage().startsWith("INTERRUPT Error"), error.getMessage());
                return polls;
            }
        });
    }

    private static double progress(Connection connection, Wallet wallet) throws Exception {
        return Double.parseDouble(Index.text(connection, "SELECT ufsecp_progress(?)", (Object) wallet.scanKey()));
    }
}
