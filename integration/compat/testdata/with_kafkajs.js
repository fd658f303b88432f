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
    eachMessage: async ({ partition, message }) => {
      console.log([partition, message.offset, message.key, message.value].join("\t"));
    },
  });
}

const [verb, addresses, topic, group] = process.argv.slice(2);
const kafka = new Kafka({
  brokers: addresses.split(","),
  logLevel: logLevel.WARN,
  // The default logger would write among the records.
  logCreator: () => ({ log }) => console.error(JSON.stringify(log)),
});
if (verb === "produce") produce(kafka, topic);
else consume(kafka, topic, group);
