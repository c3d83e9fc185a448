import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.sql.DriverManager;
import java.sql.Statement;

/** Runs each line of its input as SQL, and prints the first column of each row. */
class Jdbc {
    public static void main(String[] arguments) throws Exception {
        String url = "jdbc:duckdb:;allow_unsigned_extensions=true";
        Statement statement = DriverManager.getConnection(url).createStatement();
        for (String sql : new BufferedReader(new InputStreamReader(System.in)).lines().toList()) {
            if (statement.execute(sql)) {
                for (var result = statement.getResultSet(); result.next(); ) {
                    System.out.println(result.getString(1));
                }
            }
        }
    }
}
