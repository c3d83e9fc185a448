package ufsecp;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.List;
import java.util.Properties;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.locks.ReentrantReadWriteLock;
import java.util.stream.IntStream;
import org.bouncycastle.math.ec.ECPoint;
import org.duckdb.DuckDBConnection;

/**
 * A tweak index kept the way Frigate keeps it: read-only while it is queried, on duplicates of one connection, and
 * closed and reopened around each block. A row's height is its number.
 */
final class Index implements AutoCloseable {
    static final int BLOCK = 100;
    static final List<Wallet> WALLETS = IntStream.range(0, 10).mapToObj(Wallet::new).toList();
    private static final List<ECPoint> TWEAKS = IntStream.range(0, 251).mapToObj(Wallet::point).toList();

    record Row(int height, String txid, String tweak) {}

    interface Work<T> {
        T on(Connection connection) throws Exception;
    }

    private final String url;
    private final ReentrantReadWriteLock lock = new ReentrantReadWriteLock(true);
    private final List<Row> payments = new CopyOnWriteArrayList<>();
    private DuckDBConnection master;

    Index(Path folder, int blocks) throws Exception {
        url = "jdbc:duckdb:" + folder.resolve("index.duckdb");
        addBlocks(blocks);
    }

    /** Frigate copies the file out of its jar anew, to the same path, whenever it opens a database. */
    static synchronized DuckDBConnection open(String url, boolean readOnly) throws SQLException, IOException {
        Path cache = Path.of(System.getProperty("cache.folder")).normalize();
        Path copy = Files.createDirectories(cache.resolveSibling("java/frigate")).resolve("ufsecp.duckdb_extension");
        Path built = Path.of(System.getProperty("extension.folder")).resolve(copy.getFileName());
        Files.copy(built, copy, StandardCopyOption.REPLACE_EXISTING);
        Properties properties = new Properties();
        properties.setProperty("duckdb.read_only", String.valueOf(readOnly));
        properties.setProperty("allow_unsigned_extensions", "true");
        DuckDBConnection connection = (DuckDBConnection) DriverManager.getConnection(url, properties);
        execute(connection, "LOAD '" + copy + "'");
        execute(connection, "SELECT ufsecp_set_cache_dir('" + cache + "')");
        return connection;
    }

    /** Each block pays one wallet, in turn, under no label, label 0 or label 1. Returns those payments. */
    static List<Row> insertBlocks(DuckDBConnection connection, int first, int count) throws SQLException {
        execute(connection, "CREATE TABLE IF NOT EXISTS tweak (txid BLOB NOT NULL, height INTEGER NOT NULL,"
                + " tweak_key BLOB NOT NULL, outputs BIGINT[])");
        execute(connection, "CREATE VIEW IF NOT EXISTS endless AS SELECT tweak.* FROM range(1000000000), tweak");
        List<Row> paid = new ArrayList<>();
        try (var appender = connection.createAppender("main", "tweak")) {
            for (int height = first * BLOCK; height < (first + count) * BLOCK; height++) {
                int block = height / BLOCK;
                ECPoint tweak = TWEAKS.get(height % TWEAKS.size());
                byte[] txid = ByteBuffer.allocate(32).putInt(28, height).array();
                long[] outputs = {height, -height};
                if (height % BLOCK == block * 7 % BLOCK) {
                    outputs[1] = WALLETS.get(block % WALLETS.size()).prefix(tweak, block % 3 - 1);
                    paid.add(row(height, txid, Wallet.raw(tweak)));
                }
                appender.beginRow().append(txid).append(height).append(Wallet.raw(tweak)).append(outputs).endRow();
            }
        }
        return paid;
    }

    void addBlocks(int count) throws Exception {
        lock.writeLock().lock();
        try {
            close();
            try (DuckDBConnection writer = open(url, false)) {
                payments.addAll(insertBlocks(writer, payments.size(), count));
            }
            master = open(url, true);
        } finally {
            lock.writeLock().unlock();
        }
    }

    int rows() {
        return payments.size() * BLOCK;
    }

    List<Row> payments(Wallet wallet, int from, int to) {
        return payments.stream()
                .filter(row -> WALLETS.get(row.height / BLOCK % WALLETS.size()) == wallet)
                .filter(row -> from <= row.height && row.height <= to)
                .toList();
    }

    <T> T read(Work<T> work) throws Exception {
        lock.readLock().lock();
        try (Connection connection = master.duplicate()) {
            return work.on(connection);
        } finally {
            lock.readLock().unlock();
        }
    }

    /** Frigate's historical query. It leaves the backend out where that is `auto`. */
    static PreparedStatement prepareScan(
            Connection connection, String table, Wallet wallet, int from, int to, String backend) throws SQLException {
        List<Object> arguments = new ArrayList<>(List.of(from, to));
        arguments.addAll(List.of(wallet.scanKey(), Wallet.raw(wallet.spend())));
        arguments.addAll(List.of(Wallet.raw(wallet.label(0)), Wallet.raw(wallet.label(1)), 300_000, to - from + 1L));
        String sql = "SELECT txid, tweak_key, height FROM ufsecp_scan((SELECT txid, height, tweak_key, outputs FROM "
                + table + " WHERE height >= ? AND height <= ?), ?, ?, [?, ?], batch_size := ?, total_rows := ?";
        if (!backend.equals("auto")) {
            sql += ", backend := ?";
            arguments.add(backend);
        }
        return prepare(connection, sql + ") ORDER BY height", arguments.toArray());
    }

    static PreparedStatement prepare(Connection connection, String sql, Object... arguments) throws SQLException {
        PreparedStatement statement = connection.prepareStatement(sql);
        for (int i = 0; i < arguments.length; i++) {
            statement.setObject(i + 1, arguments[i]);
        }
        return statement;
    }

    static List<Row> rowsOf(PreparedStatement scan) throws SQLException {
        try (scan; ResultSet result = scan.executeQuery()) {
            List<Row> rows = new ArrayList<>();
            while (result.next()) {
                rows.add(row(result.getInt(3), result.getBytes(1), result.getBytes(2)));
            }
            return rows;
        }
    }

    List<Row> scan(Wallet wallet, int from, int to, String backend) throws Exception {
        return read(connection -> rowsOf(prepareScan(connection, "tweak", wallet, from, to, backend)));
    }

    /** The first value that a query returns. */
    static String text(Connection connection, String sql, Object... arguments) throws SQLException {
        try (PreparedStatement statement = prepare(connection, sql, arguments); var result = statement.executeQuery()) {
            result.next();
            return result.getString(1);
        }
    }

    String text(String sql, Object... arguments) throws Exception {
        return read(connection -> text(connection, sql, arguments));
    }

    private static Row row(int height, byte[] txid, byte[] tweak) {
        return new Row(height, HexFormat.of().formatHex(txid), HexFormat.of().formatHex(tweak));
    }

    private static void execute(Connection connection, String sql) throws SQLException {
        try (Statement statement = connection.createStatement()) {
            statement.execute(sql);
        }
    }

    @Override
    public void close() throws SQLException {
        if (master != null) {
            master.close();
        }
    }
}
