import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.sql.DriverManager;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;

/** Runs each line of its input as SQL and prints the first column, once it has checked that the JVM is unharmed. */
class JdbcHost {
    static volatile int zero;
    static volatile int[] nothing;

    public static void main(String[] arguments) throws Exception {
        Statement statement = DriverManager.getConnection("jdbc:duckdb:;allow_unsigned_extensions=true").createStatement();
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        List<String> untouched = state();
        for (String sql; (sql = input.readLine()) != null; ) {
            List<String> values = new ArrayList<>();
            if (sql.startsWith("CANCEL ")) {
                values.add(cancelled(statement.getConnection().createStatement(), sql.substring("CANCEL ".length())));
            } else if (statement.execute(sql)) {
                for (var result = statement.getResultSet(); result.next(); ) {
                    values.add(result.getString(1));
                }
            }
            if (!state().equals(untouched)) {
                throw new AssertionError(untouched + " became " + state());
            }
            System.out.println(String.join(" ", values));
        }
    }

    /** Runs a query that would never end, and cancels it from another thread. */
    static String cancelled(Statement statement, String sql) throws Exception {
        var timer = Executors.newSingleThreadScheduledExecutor();
        Runnable cancel = () -> {
            try {
                statement.cancel();
            } catch (SQLException closed) {
                throw new IllegalStateException(closed);
            }
        };
        timer.scheduleWithFixedDelay(cancel, 1000, 200, TimeUnit.MILLISECONDS);
        try {
            return "ended with " + statement.execute(sql);
        } catch (SQLException error) {
            return error.getMessage().contains("Interrupted") ? "cancelled" : error.getMessage();
        } finally {
            timer.shutdownNow();
            timer.awaitTermination(1, TimeUnit.MINUTES);
        }
    }

    /** The JVM turns SIGFPE and SIGSEGV into these exceptions, so they show whether its handlers are still in place. */
    static List<String> state() throws Exception {
        List<String> state = new ArrayList<>();
        for (Runnable fault : List.<Runnable>of(() -> zero = 7 / zero, () -> nothing[0]++, JdbcHost::overflow)) {
            try {
                fault.run();
            } catch (ArithmeticException | NullPointerException | StackOverflowError caught) {
                state.add(caught.getClass().getName());
            }
        }
        state.addAll(lines("status", "Sig(Cgt|Ign).*"));
        state.addAll(lines("maps", ".*(OpenCL|pocl|faulty\\.so).*"));
        for (int descriptor = 0; descriptor < 3; descriptor++) {
            state.add(Files.readSymbolicLink(Path.of("/proc/self/fd/" + descriptor)).toString());
        }
        return state;
    }

    static List<String> lines(String file, String pattern) throws Exception {
        return Files.readAllLines(Path.of("/proc/self", file)).stream().filter(line -> line.matches(pattern)).toList();
    }

    static void overflow() {
        overflow();
    }
}
