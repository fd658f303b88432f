import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.errors.WakeupException;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Kafka's Java client, of any release from 2.4 on, as a program of clients_test.go. */
public class WithJava {
    public static void main(String[] args) throws Exception {
        switch (args[0]) {
            case "produce" -> produce(args[1], args[2]);
            case "consume" -> consume(args[1], args[2], args[3], List.of(args).subList(4, args.length));
            default -> throw new IllegalArgumentException(args[0]);
        }
    }

    static void produce(String addresses, String topic) throws Exception {
        var sent = new ArrayList<Future<?>>();
        Map<String, Object> settings = Map.of("bootstrap.servers", addresses);
        try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
            new BufferedReader(new InputStreamReader(System.in)).lines()
                .map(line -> line.split("\t"))
                .forEach(fields -> sent.add(producer.send(new ProducerRecord<>(topic, fields[0], fields[1]))));
            for (var outcome : sent) outcome.get();
        }
    }

    static void consume(String addresses, String topic, String group, List<String> more) {
        var settings = new HashMap<String, Object>(Map.of(
            "bootstrap.servers", addresses, "group.id", group, "auto.offset.reset", "earliest", "enable.auto.commit", "false"));
        more.stream().map(setting -> setting.split("=")).forEach(pair -> settings.put(pair[0], pair[1]));
        var closed = new CompletableFuture<Void>();
        try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
            Runtime.getRuntime().addShutdownHook(new Thread(() -> {
                consumer.wakeup();
                closed.join();
            }));
            consumer.subscribe(List.of(topic));
            while (true) {
                var records = consumer.poll(Duration.ofSeconds(1));
                records.forEach(r -> System.out.println(r.partition() + "\t" + r.offset() + "\t" + r.key() + "\t" + r.value()));
                if (!records.isEmpty()) consumer.commitSync();
            }
        } catch (WakeupException onSigterm) {
            // The consumer has been closed, and so has left its group.
        } finally {
            closed.complete(null);
        }
    }
}
