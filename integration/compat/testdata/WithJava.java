import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicBoolean;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.errors.WakeupException;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Kafka's Java client, of any release from 2.4 on, as a program of clients_test.go. */
public class WithJava {
    public static void main(String[] args) throws Exception {
        switch (args[0]) {
            case "produce" -> produce(args[1], args[2]);
            case "consume" -> consume(args[1], args[2], args[3], List.of(args).subList(4, args.length));
            case "copy" -> copy(args[1], args[2], args[3], args[4]);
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
                records.forEach(WithJava::print);
                if (!records.isEmpty()) consumer.commitSync();
            }
        } catch (WakeupException onSigterm) {
            // The consumer has been closed, and so has left its group.
        } finally {
            closed.complete(null);
        }
    }

    static void copy(String addresses, String topic, String group, String target) throws Exception {
        Map<String, Object> reading = Map.of(
            "bootstrap.servers", addresses, "group.id", group, "auto.offset.reset", "earliest", "enable.auto.commit", "false",
            "isolation.level", "read_committed");
        Map<String, Object> writing = Map.of("bootstrap.servers", addresses, "transactional.id", group);
        var stop = new AtomicBoolean();
        var closed = new CompletableFuture<Void>();
        Runtime.getRuntime().addShutdownHook(new Thread(() -> {
            stop.set(true);
            closed.join();
        }));
        try (var consumer = new KafkaConsumer<>(reading, new StringDeserializer(), new StringDeserializer());
             var producer = new KafkaProducer<>(writing, new StringSerializer(), new StringSerializer())) {
            producer.initTransactions();
            consumer.subscribe(List.of(topic));
            while (!stop.get()) {
                var records = consumer.poll(Duration.ofMillis(200));
                if (records.isEmpty()) continue;
                for (boolean commit : List.of(true, false)) {
                    producer.beginTransaction();
                    var offsets = new HashMap<TopicPartition, OffsetAndMetadata>();
                    for (var r : records) {
                        producer.send(new ProducerRecord<>(target, r.partition(), r.key(), commit ? r.value() : "aborted"));
                        offsets.put(new TopicPartition(topic, r.partition()), new OffsetAndMetadata(r.offset() + (commit ? 1 : 1001)));
                    }
                    producer.flush();
                    sendOffsets(producer, offsets, consumer, group);
                    if (commit) producer.commitTransaction();
                    else producer.abortTransaction();
                }
                records.forEach(WithJava::print);
            }
        } finally {
            closed.complete(null);
        }
    }

    /** Release 2.4 takes only a group's id, and 4.0 only a member's metadata. */
    static void sendOffsets(
        KafkaProducer<String, String> producer, Map<TopicPartition, OffsetAndMetadata> offsets,
        KafkaConsumer<String, String> consumer, String group
    ) throws ReflectiveOperationException {
        Object sender;
        try {
            sender = KafkaConsumer.class.getMethod("groupMetadata").invoke(consumer);
        } catch (NoSuchMethodException inOldRelease) {
            sender = group;
        }
        KafkaProducer.class.getMethod("sendOffsetsToTransaction", Map.class, sender.getClass()).invoke(producer, offsets, sender);
    }

    static void print(ConsumerRecord<String, String> r) {
        System.out.println(r.partition() + "\t" + r.offset() + "\t" + r.key() + "\t" + r.value());
    }
}
