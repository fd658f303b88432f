import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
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
 * Kafka's Java client with its default settings.
 *
 * <p>"produce ADDRESS" sends input lines of topic, key and value, split by tabs, compressed with
 * the codec that the topic is named for. It waits for the acknowledgements at each empty line.
 *
 * <p>"consume ADDRESS TOPIC..." prints topic, offset, key and value, from offset 0 to the end.
 */
public class Client {
    public static void main(String[] args) throws Exception {
        switch (args[0]) {
            case "produce" -> produce(args[1]);
            case "consume" -> consume(args[1], List.of(args).subList(2, args.length));
            default -> throw new IllegalArgumentException(args[0]);
        }
    }

    static void produce(String address) throws Exception {
        var producers = new HashMap<String, KafkaProducer<String, String>>();
        var pending = new ArrayList<Future<?>>();
        var input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            if (line.isEmpty()) {
                for (var sent : pending) sent.get();
                pending.clear();
                continue;
            }
            var fields = line.split("\t");
            var producer = producers.computeIfAbsent(fields[0], codec -> new KafkaProducer<>(
                Map.of("bootstrap.servers", address, "compression.type", codec),
                new StringSerializer(), new StringSerializer()));
            pending.add(producer.send(new ProducerRecord<>(fields[0], fields[1], fields[2])));
        }
        producers.values().forEach(KafkaProducer::close);
    }

    static void consume(String address, List<String> topics) {
        // A reset would hide a wrong answer, so it is the one default that is turned off.
        Map<String, Object> settings = Map.of("bootstrap.servers", address, "auto.offset.reset", "none");
        try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
            var partitions = topics.stream().map(topic -> new TopicPartition(topic, 0)).toList();
            consumer.assign(partitions);
            partitions.forEach(partition -> consumer.seek(partition, 0));
            var ends = consumer.endOffsets(partitions);
            while (partitions.stream().anyMatch(p -> consumer.position(p) < ends.get(p))) {
                for (var r : consumer.poll(Duration.ofSeconds(1))) {
                    System.out.println(r.topic() + "\t" + r.offset() + "\t" + r.key() + "\t" + r.value());
                }
            }
        }
    }
}
