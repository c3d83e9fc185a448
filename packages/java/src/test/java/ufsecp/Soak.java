package ufsecp;

import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;

/** Frigate's load for a long time, with the device's worker killed now and then. Only `make soak` runs it. */
class Soak {
    private record Usage(long megabytes, long threads, long descriptors) {}

    @Test
    @Timeout(value = 7, unit = TimeUnit.DAYS)
    void everyResultIsRightAndMemoryIsFlat(@TempDir Path folder) throws Exception {
        List<Usage> samples = new CopyOnWriteArrayList<>();
        try (Index index = new Index(folder, 200)) {
            assertTrue(index.text("SELECT ufsecp_backend()").startsWith("opencl"));
            Traffic traffic = new Traffic(index, Duration.ofSeconds(1), Duration.ofSeconds(5));
            traffic.every(Duration.ofSeconds(1), () -> samples.add(usage()));
            traffic.every(Duration.ofSeconds(60), () -> {
                long killed = ProcessHandle.current().children().filter(ProcessHandle::destroyForcibly).count();
                traffic.count("workers killed", killed);
                // Left alone, the back-off would double at each kill until the device hardly worked at all.
                Thread.sleep(5000);
                index.text("SELECT state FROM gpu_info(wait := false, retry := true)");
            });
            traffic.run(Duration.ofMinutes(Long.getLong("soak.minutes", 20)));
            traffic.counts.forEach((what, count) -> System.out.printf("%,12d %s%n", count, what));
            System.out.println(index.text("SELECT {device_rows: rows_processed, faults: faults} FROM gpu_info()"));
            assertTrue(traffic.counts.getOrDefault("workers killed", 0L) > 0, "no worker was found to kill");
        }
        // The first quarter is the JVM's and the allocators' warm-up.
        Usage early = median(samples, 1);
        Usage late = median(samples, 3);
        System.out.printf("median by quarter: %s %s %s %s%n", median(samples, 0), early, median(samples, 2), late);
        assertTrue(late.megabytes <= early.megabytes * 1.1, "memory grew");
        assertTrue(late.threads <= early.threads + 10 && late.descriptors <= early.descriptors + 10, "handles leaked");
    }

    private static Usage median(List<Usage> samples, int quarter) {
        List<Usage> part = samples.subList(samples.size() * quarter / 4, samples.size() * (quarter + 1) / 4);
        return part.stream().sorted((a, b) -> Long.compare(a.megabytes, b.megabytes)).toList().get(part.size() / 2);
    }

    private static Usage usage() throws IOException {
        String resident = Files.readString(Path.of("/proc/self/status")).replaceAll("(?s).*VmRSS:\\s*(\\d+).*", "$1");
        return new Usage(Long.parseLong(resident) / 1024, entries("task"), entries("fd"));
    }

    private static long entries(String name) {
        return Path.of("/proc/self", name).toFile().list().length;
    }
}
