package bed;

import java.nio.charset.StandardCharsets;
import org.apache.spark.sql.SparkSession;

/** A Spark application that shows what reached it. docs/testing.md lists its arguments. */
public final class Sample {
    private SparkSession session;

    public static void main(String[] args) throws InterruptedException {
        for (int i = 0; i < args.length; i++) {
            System.out.println("arg[" + i + "]=" + hex(args[i]));
        }
        Sample sample = new Sample();
        try {
            for (String arg : args) {
                String[] option = arg.split("=", 2);
                if (option.length == 2) {
                    sample.perform(option[0], option[1]);
                }
            }
        } finally {
            if (sample.session != null) {
                sample.session.stop();
            }
        }
    }

    private void perform(String option, String value) throws InterruptedException {
        switch (option) {
            case "-trainDataPath":
            case "-evalDataPath":
                System.out.println("lines " + value + " " + spark().sparkContext().textFile(value, 2).count());
                break;
            case "-copy":
                String[] ends = value.split(",", 2);
                spark().read().option("header", true).csv(ends[0]).write().option("header", true).csv(ends[1]);
                break;
            case "-env":
                String found = System.getenv(value);
                System.out.println(found == null ? "env " + value + " is unset" : "env " + value + "=" + found);
                break;
            case "-sleep":
                Thread.sleep((long) (Double.parseDouble(value) * 1000));
                break;
            case "-fail":
                throw new IllegalStateException(value);
            default:
                break;
        }
    }

    /** Starting Spark takes seconds, which the tests that only pass arguments need not pay. */
    private SparkSession spark() {
        if (session == null) {
            session = SparkSession.builder().getOrCreate();
        }
        return session;
    }

    private static String hex(String text) {
        StringBuilder digits = new StringBuilder();
        for (byte b : text.getBytes(StandardCharsets.UTF_8)) {
            digits.append(String.format("%02x", b));
        }
        return digits.toString();
    }
}
