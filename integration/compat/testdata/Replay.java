import java.time.Duration;
import java.util.Collection;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.StringDeserializer;

/**
 * Replay ADDRESSES TOPIC MEMBERS MILLISECONDS runs a group with default settings, which reads
 * from a date on until it is killed. It prints each record's member, partition, offset and key.
 */
public class Replay {
    public static void main(String[] args) {
        Thread.setDefaultUncaughtExceptionHandler((thread, failure) -> {
            failure.printStackTrace();
            Runtime.getRuntime().halt(1);
        });
        for (int i = 0; i < Integer.parseInt(args[2]); i++) {
            int member = i;
            new Thread(() -> consume(args[0], args[1], member, Long.parseLong(args[3]))).start();
        }
    }

    static void consume(String addresses, String topic, int member, long date) {
        Map<String, Object> settings = Map.of("bootstrap.servers", addresses, "group.id", topic);
        var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new ByteArrayDeserializer());
        consumer.subscribe(List.of(topic), new ConsumerRebalanceListener() {
            /** The consumer itself commits what it has returned before it gives a partition up. */
            public void onPartitionsRevoked(Collection<TopicPartition> partitions) {}

            public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
                var committed = consumer.committed(new HashSet<>(partitions));
                var dates = new HashMap<TopicPartition, Long>();
                partitions.stream().filter(p -> committed.get(p) == null).forEach(p -> dates.put(p, date));
                consumer.offsetsForTimes(dates).forEach((p, found) -> consumer.seek(p, found.offset()));
            }
        });
        while (true) {
            for (var r : consumer.poll(Duration.ofSeconds(1))) {
                System.out.println(member + " " + r.partition() + " " + r.offset() + " " + r.key());
            }
        }
    }
}
