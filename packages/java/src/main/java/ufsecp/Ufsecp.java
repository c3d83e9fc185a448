package ufsecp;

import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.Properties;

/** Loads the extension that this jar carries into DuckDB. */
public final class Ufsecp {
    private static final String FILE = "ufsecp.duckdb_extension";
    private static final String UNSIGNED = "allow_unsigned_extensions";

    // One copy for the life of the JVM: a second path would be a second library, with its own devices and settings.
    private static Path extracted;

    private Ufsecp() {}

    /** Opens a {@code jdbc:duckdb:} URL with the extension loaded. */
    public static Connection connect(String url) throws SQLException {
        return connect(url, new Properties());
    }

    /** Opens a {@code jdbc:duckdb:} URL with these properties, unsigned extensions allowed, and this one loaded. */
    public static Connection connect(String url, Properties properties) throws SQLException {
        Properties allowed = (Properties) properties.clone();
        allowed.setProperty(UNSIGNED, "true");
        Connection connection = DriverManager.getConnection(url, allowed);
        try {
            load(connection);
            return connection;
        } catch (SQLException error) {
            connection.close();
            throw error;
        }
    }

    /** Loads the extension into the connection's database, which must allow unsigned extensions. */
    public static void load(Connection connection) throws SQLException {
        try (Statement statement = connection.createStatement()) {
            if (!"true".equals(text(statement, "SELECT current_setting('" + UNSIGNED + "')"))) {
                throw new SQLException("ufsecp is an unsigned extension: open the database with Ufsecp.connect,"
                        + " or with the property " + UNSIGNED + "=true");
            }
            Path file = extract(text(statement, "PRAGMA platform"));
            statement.execute("LOAD '" + file.toString().replace("'", "''") + "'");
        }
    }

    private static String text(Statement statement, String sql) throws SQLException {
        try (ResultSet result = statement.executeQuery(sql)) {
            result.next();
            return result.getString(1);
        }
    }

    private static synchronized Path extract(String platform) throws SQLException {
        // A server can outlive its temporary files. A new copy is then better than a LOAD that fails.
        if (extracted != null && Files.exists(extracted)) {
            return extracted;
        }
        try (InputStream resource = Ufsecp.class.getResourceAsStream(platform + "/" + FILE)) {
            if (resource == null) {
                throw new SQLException("this ufsecp jar holds no extension for the platform " + platform);
            }
            Path file = Files.createTempDirectory("ufsecp").toAbsolutePath().resolve(FILE);
            file.getParent().toFile().deleteOnExit();
            file.toFile().deleteOnExit();
            Files.copy(resource, file);
            extracted = file;
            return file;
        } catch (IOException error) {
            throw new SQLException("cannot copy the ufsecp extension into java.io.tmpdir: " + error, error);
        }
    }
}
