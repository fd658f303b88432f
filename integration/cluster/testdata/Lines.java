import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Future;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * Kafka's Java client with its default settings, on partition 0 of a topic.
 *
 * <p>"produce ADDRESS TOPIC" sends each line of its input, and fails unless all are acknowledged.
 *
 * <p>"consume ADDRESS TOPIC" prints each value from offset 0 on, until it is stopped.
 */
public class Lines {
    public static void main(String[] args) throws Exception {
        switch (args[0]) {
            case "produce" -> produce(args[1], args[2]);
            case "consume" -> consume(args[1], new TopicPartition(args[2], 0));
            default -> throw new IllegalArgumentException(args[0]);
        }
    }

    static void produce(String address, String topic) throws Exception {
        var input = new BufferedReader(new InputStreamReader(System.in));
        var sent = new ArrayList<Future<?>>();
        Map<String, Object> settings = Map.of("bootstrap.servers", address);
        try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
            input.lines().forEach(line -> sent.add(producer.send(new ProducerRecord<>(topic, 0, null, line))));
            for (var outcome : sent) outcome.get();
        }
    }

    static void consume(String address, TopicPartition partition) {
        // A reset would hide a wrong answer, so it is the one default that is turned off.
        Map<String, Object> settings = Map.of("bootstrap.servers", address, "auto.offset.reset", "none");
        try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
            consumer.assign(List.of(partition));
            consumer.seek(partition, 0);
            while (true) {
                consumer.poll(Duration.ofSeconds(1)).forEach(r -> System.out.println(r.value()));
            }
        }
    }
}
