import java.util.List;
import java.util.Properties;
import java.util.concurrent.CompletableFuture;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;

/**
 * The Kafka Streams application of streams_test.go. It takes SOURCE TARGET [SETTING=VALUE]...
 * and writes to TARGET how often each word has occurred in the values of SOURCE.
 */
public class CountWords {
    public static void main(String[] args) {
        var settings = new Properties();
        List.of(args).subList(2, args.length).stream()
            .map(setting -> setting.split("="))
            .forEach(pair -> settings.put(pair[0], pair[1]));

        var builder = new StreamsBuilder();
        builder.stream(args[0], Consumed.with(Serdes.String(), Serdes.String()))
            .flatMapValues(line -> List.of(line.split(" ")))
            .filter((key, word) -> !word.isEmpty())
            .groupBy((key, word) -> word, Grouped.with("words", Serdes.String(), Serdes.String()))
            .count(Materialized.as("counts"))
            .toStream()
            .mapValues(count -> count.toString())
            .to(args[1], Produced.with(Serdes.String(), Serdes.String()));

        var streams = new KafkaStreams(builder.build(), settings);
        var failed = new CompletableFuture<Void>();
        streams.setStateListener((state, before) -> {
            if (state == KafkaStreams.State.ERROR) failed.complete(null);
        });
        streams.start();
        failed.join();
        System.exit(1);
    }
}
