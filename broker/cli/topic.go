package cli

import "github.com/spf13/cobra"

func topicCommand() *cobra.Command {
	return group("topic", "Create, inspect, change and delete topics",
		topicCreateCommand(), topicListCommand(), topicDescribeCommand(), topicAlterCommand(), topicDeleteCommand())
}

const noTopics = "There are no topics. Make one with 'firn topic create'."
