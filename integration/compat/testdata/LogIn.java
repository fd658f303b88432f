import java.io.FileInputStream;
import java.io.InputStream;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.Set;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import javax.security.auth.callback.Callback;
import javax.security.auth.callback.UnsupportedCallbackException;
import javax.security.auth.login.AppConfigurationEntry;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.security.auth.AuthenticateCallbackHandler;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerToken;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerTokenCallback;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Makes the attempts of login_test.go on a topic, one for each properties file, and prints a line for each. */
public class LogIn {
    public static void main(String[] args) throws Exception {
        ExecutorService pool = Executors.newFixedThreadPool(4);
        List<Future<String>> outcomes = new ArrayList<>();
        for (String file : List.of(args).subList(1, args.length)) {
            outcomes.add(pool.submit(() -> attempt(args[0], file)));
        }
        for (Future<String> outcome : outcomes) {
            System.out.println(outcome.get().replace('\n', ' '));
        }
        pool.shutdown();
    }

    static String attempt(String topic, String file) throws Exception {
        Properties settings = new Properties();
        try (InputStream in = new FileInputStream(file)) {
            settings.load(in);
        }
        // Or a user without ACLs would be refused a producer id or the topic, whichever came first.
        settings.put("enable.idempotence", "false");
        try (KafkaProducer<String, String> producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
            producer.send(new ProducerRecord<>(topic, "from Java")).get();
        } catch (ExecutionException e) {
            return e.getCause().toString();
        }
        try (KafkaConsumer<String, String> consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
            TopicPartition partition = new TopicPartition(topic, 0);
            consumer.assign(List.of(partition));
            consumer.seek(partition, 0);
            while (true) {
                for (ConsumerRecord<String, String> record : consumer.poll(Duration.ofSeconds(1))) {
                    return record.value();
                }
            }
        }
    }

    /** Logs in with the token in a JAAS option, whatever that is. */
    public static class Given implements AuthenticateCallbackHandler, OAuthBearerToken {
        private final long began = System.currentTimeMillis();
        private String token;

        public void configure(Map<String, ?> settings, String mechanism, List<AppConfigurationEntry> modules) {
            token = (String) modules.get(0).getOptions().get("token");
        }

        public void handle(Callback[] callbacks) throws UnsupportedCallbackException {
            for (Callback callback : callbacks) {
                if (!(callback instanceof OAuthBearerTokenCallback wanted)) {
                    throw new UnsupportedCallbackException(callback);
                }
                wanted.token(this);
            }
        }

        public void close() {}

        public String value() { return token; }
        public Set<String> scope() { return Set.of(); }
        public long lifetimeMs() { return began + Duration.ofHours(1).toMillis(); }
        public String principalName() { return "unread"; }
        public Long startTimeMs() { return began; }
    }
}
