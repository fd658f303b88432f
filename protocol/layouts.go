package protocol

import "github.com/twmb/franz-go/pkg/kmsg"

var (
	i8   = fixed(1)
	i16  = fixed(2)
	i32  = fixed(4)
	i64  = fixed(8)
	f64  = fixed(8)
	uuid = fixed(16)

	indexes = values(i32).ofPartitions()

	// acl is an ACL, or a filter for them.
	acl = []field{i8, text, i8.since(1), text, text, i8, i8}
)

func partitions(item ...field) field { return structs(item...).ofPartitions() }

// layouts has the body of each request in kafkaAPIs, field for field as kmsg encodes it.
var layouts = map[kmsg.Key][]field{
	kmsg.Produce: {text.since(3), i16, i32, structs(text.until(12), uuid.since(13), partitions(i32, blob))},
	kmsg.Fetch: {
		i32.until(14), i32, i32, i32, i8, i32.since(7), i32.since(7),
		structs(text.until(12), uuid.since(13),
			partitions(i32, i32.since(9), i64, i32.since(12), i64.since(5), i32).withPlainTags(2)),
		structs(text.until(12), uuid.since(13), values(i32)).since(7),
		text.since(11),
	},
	kmsg.OffsetCommit: {
		text, i32.since(1), text.since(1), text.since(7), i64.since(2).until(4),
		structs(text.until(9), uuid.since(10), partitions(i32, i64, i64.since(1).until(1), i32.since(6), text)),
	},
	kmsg.OffsetFetch: {
		text.until(7), structs(text, indexes).until(7),
		structs(text, text.since(9), i32.since(9), structs(text.until(9), uuid.since(10), indexes)).since(8),
		i8.since(7),
	},
	kmsg.AddPartitionsToTxn: {
		text.until(3), i64.until(3), i16.until(3), structs(text, indexes).until(3),
		structs(text, i64, i16, i8, structs(text, indexes)).since(4),
	},
	kmsg.TxnOffsetCommit: {
		text, text, i64, i16, i32.since(3), text.since(3), text.since(3),
		structs(text.until(5), uuid.since(6), partitions(i32, i64, i32.since(2), text)),
	},
	kmsg.ListOffsets:                {i32, i8.since(2), structs(text, partitions(i32, i32.since(4), i64)), i32.since(10)},
	kmsg.Metadata:                   {structs(uuid.since(10), text), i8.since(4), i8.since(8).until(10), i8.since(8)},
	kmsg.FindCoordinator:            {text.until(3), i8.since(1), values(text).since(4)},
	kmsg.JoinGroup:                  {text, i32, i32.since(1), text, text.since(5), text, structs(text, blob), text.since(8)},
	kmsg.Heartbeat:                  {text, i32, text, text.since(3)},
	kmsg.LeaveGroup:                 {text, text.until(2), structs(text, text, text.since(5)).since(3)},
	kmsg.SyncGroup:                  {text, i32, text, text.since(3), text.since(5), text.since(5), structs(text, blob)},
	kmsg.DescribeGroups:             {values(text), i8.since(3)},
	kmsg.ListGroups:                 {values(text).since(4), values(text).since(5)},
	kmsg.ApiVersions:                {text.since(3), text.since(3)},
	kmsg.CreateTopics:               {structs(text, i32, i16, partitions(i32, values(i32)), structs(text, text)), i32, i8.since(1)},
	kmsg.DeleteTopics:               {values(text).until(5), structs(text, uuid).since(6), i32},
	kmsg.DeleteRecords:              {structs(text, partitions(i32, i64)), i32},
	kmsg.InitProducerID:             {text, i32, i64.since(3), i16.since(3)},
	kmsg.OffsetForLeaderEpoch:       {i32.since(3), structs(text, partitions(i32, i32.since(2), i32))},
	kmsg.AddOffsetsToTxn:            {text, i64, i16, text},
	kmsg.EndTxn:                     {text, i64, i16, i8},
	kmsg.WriteTxnMarkers:            {structs(i64, i16, i8, structs(text, indexes), i32, i8.since(2))},
	kmsg.DescribeConfigs:            {structs(i8, text, values(text)), i8.since(1), i8.since(3)},
	kmsg.AlterConfigs:               {structs(i8, text, structs(text, text)), i8},
	kmsg.AlterReplicaLogDirs:        {structs(text, structs(text, indexes))},
	kmsg.DescribeLogDirs:            {structs(text, indexes)},
	kmsg.CreatePartitions:           {structs(text, i32, partitions(values(i32))), i32, i8},
	kmsg.DeleteGroups:               {values(text)},
	kmsg.ElectLeaders:               {i8.since(1), structs(text, indexes), i32},
	kmsg.IncrementalAlterConfigs:    {structs(i8, text, structs(text, i8, text)), i8},
	kmsg.AlterPartitionAssignments:  {i32, i8.since(1), structs(text, partitions(i32, values(i32)))},
	kmsg.ListPartitionReassignments: {i32, structs(text, indexes)},
	kmsg.OffsetDelete:               {text, structs(text, partitions(i32))},
	kmsg.DescribeCluster:            {i8, i8.since(1), i8.since(2)},
	kmsg.DescribeProducers:          {structs(text, indexes)},
	kmsg.UnregisterBroker:           {i32},
	kmsg.DescribeTransactions:       {values(text)},
	kmsg.ListTransactions:           {values(text), values(i64), i64.since(1), text.since(2)},
	kmsg.ConsumerGroupHeartbeat:     {text, text, i32, text, text, i32, values(text), text.since(1), text, structs(uuid, indexes)},
	kmsg.ConsumerGroupDescribe:      {values(text), i8},
	kmsg.ListConfigResources:        {values(i8).since(1)},
	kmsg.DescribeTopicPartitions:    {structs(text), i32, optional(text, i32)},

	kmsg.SASLHandshake:                {text},
	kmsg.SASLAuthenticate:             {blob},
	kmsg.DescribeACLs:                 acl,
	kmsg.CreateACLs:                   {structs(acl...)},
	kmsg.DeleteACLs:                   {structs(acl...)},
	kmsg.DescribeClientQuotas:         {structs(text, i8, text), i8},
	kmsg.AlterClientQuotas:            {structs(structs(text, text), structs(text, f64, i8)), i8},
	kmsg.DescribeUserSCRAMCredentials: {structs(text)},
	kmsg.AlterUserSCRAMCredentials:    {structs(text, i8), structs(text, i8, i32, blob, blob)},
}
