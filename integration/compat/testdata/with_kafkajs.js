// @ts-check
// kafkajs as a program of clients_test.go.

const fs = require("node:fs");
const { Kafka, Partitioners, logLevel } = require("kafkajs");

/**
 * @param {Kafka} kafka
 * @param {string} topic
 * @returns {Promise<void>}
 */
async function produce(kafka, topic) {
  const messages = fs.readFileSync(0, "utf8").trimEnd().split("\n").map((line) => {
    const [key, value] = line.split("\t");
    return { key, value };
  });
  const producer = kafka.producer({ createPartitioner: Partitioners.DefaultPartitioner });
  await producer.connect();
  await producer.send({ topic, messages });
  await producer.disconnect();
}

/**
 * @param {Kafka} kafka
 * @param {string} topic
 * @param {string} groupId
 * @returns {Promise<void>}
 */
async function consume(kafka, topic, groupId) {
  const consumer = kafka.consumer({ groupId });
  process.once("SIGTERM", () => consumer.disconnect());
  await consumer.connect();
  await consumer.subscribe({ topic, fromBeginning: true });
  await consumer.run({
    eachMessage: async ({ partition, message }) => print(partition, message),
  });
}

/**
 * @param {Kafka} kafka
 * @param {string} topic
 * @param {string} groupId
 * @param {string} target
 * @returns {Promise<void>}
 */
async function copy(kafka, topic, groupId, target) {
  const producer = kafka.producer({
    transactionalId: groupId,
    idempotent: true,
    maxInFlightRequests: 1,
    // The pause after CONCURRENT_TRANSACTIONS, which is 300 ms by default.
    retry: { initialRetryTime: 20, retries: 20 },
    createPartitioner: Partitioners.DefaultPartitioner,
  });
  const consumer = kafka.consumer({ groupId, readUncommitted: false, maxWaitTimeInMs: 500 });
  process.once("SIGTERM", () => consumer.disconnect().then(() => producer.disconnect()));
  await producer.connect();
  await consumer.connect();
  await consumer.subscribe({ topic, fromBeginning: true });
  await consumer.run({
    autoCommit: false,
    eachBatch: async ({ batch: { partition, messages } }) => {
      const last = Number(messages[messages.length - 1].offset);
      for (const commit of [true, false]) {
        const transaction = await producer.transaction();
        const copies = messages.map(({ key, value }) => ({ partition, key, value: commit ? value : "aborted" }));
        await transaction.send({ topic: target, messages: copies });
        const offset = String(last + (commit ? 1 : 1001));
        await transaction.sendOffsets({ consumerGroupId: groupId, topics: [{ topic, partitions: [{ partition, offset }] }] });
        await (commit ? transaction.commit() : transaction.abort());
      }
      for (const message of messages) print(partition, message);
    },
  });
}

/**
 * @param {number} partition
 * @param {import("kafkajs").KafkaMessage} message
 * @returns {void}
 */
function print(partition, message) {
  console.log([partition, message.offset, message.key, message.value].join("\t"));
}

const [verb, addresses, topic, group, target] = process.argv.slice(2);
const kafka = new Kafka({
  brokers: addresses.split(","),
  logLevel: logLevel.WARN,
  // The default logger would write among the records.
  logCreator: () => ({ log }) => console.error(JSON.stringify(log)),
});
if (verb === "produce") produce(kafka, topic);
else if (verb === "copy") copy(kafka, topic, group, target);
else consume(kafka, topic, group);
