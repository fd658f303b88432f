package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/meta"
)

// defaultName is how a table shows the default user or client id.
const defaultName = "<default>"

func quotaListCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List the quotas",
		Example: "  firn quota list",
		Args:    noArgs,
	}
	offerJSON(cmd, &asJSON)
	return brief(cmd, func(ctx context.Context, c *client, _ []string) error {
		all, err := c.quotas(ctx)
		switch {
		case err != nil:
			return err
		case asJSON:
			return all.emit(c.out)
		case len(all) == 0:
			fmt.Fprintln(c.log, "There are no quotas. Set one with 'firn quota set'.")
			return nil
		}
		return all.write(c.out)
	})
}

type quotas map[meta.Entity]meta.Quota

func (c *client) quotas(ctx context.Context) (quotas, error) {
	resp, err := new(kmsg.DescribeClientQuotasRequest).RequestWith(ctx, c.kafka)
	if err == nil {
		err = brokerSays(resp.ErrorCode, resp.ErrorMessage)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the quotas: %w", err)
	}
	all := quotas{}
	for _, entry := range resp.Entries {
		names, limits := map[string]meta.QuotaName{}, meta.Quota{}
		for _, part := range entry.Entity {
			names[part.Type] = meta.QuotaName{Name: *cmp.Or(part.Name, new("")), Default: part.Name == nil}
		}
		for _, limit := range entry.Values {
			limits[limit.Key] = limit.Value
		}
		all[meta.Entity{User: names[userEntity], ClientID: names[clientEntity]}] = limits
	}
	return all, nil
}

func nameCell(n meta.QuotaName) string {
	if n.Default {
		return defaultName
	}
	return cmp.Or(n.Name, "-")
}

func (q quotas) entities() []meta.Entity {
	return slices.SortedFunc(maps.Keys(q), func(a, b meta.Entity) int {
		return cmp.Or(cmp.Compare(nameCell(a.User), nameCell(b.User)), cmp.Compare(nameCell(a.ClientID), nameCell(b.ClientID)))
	})
}

func (q quotas) write(out io.Writer) error {
	rows := table{{"USER", "CLIENT ID"}}
	for _, rate := range rates {
		rows[0] = append(rows[0], strings.ToUpper(strings.ReplaceAll(rate.flag, "-", " ")))
	}
	for _, e := range q.entities() {
		row := []string{nameCell(e.User), nameCell(e.ClientID)}
		for _, rate := range rates {
			cell := "-"
			if limit, set := q[e][rate.kind.Key()]; set {
				// 2^63, which a float makes of the largest integer, would overflow.
				cell = formatSize(int64(min(limit, math.Nextafter(math.MaxInt64, 0)))) + "/s"
			}
			row = append(row, cell)
		}
		rows.add(row...)
	}
	return rows.write(out)
}

type quotaListJSON struct {
	Quotas []quotaJSON `json:"quotas"`
}

type quotaJSON struct {
	User            *string    `json:"user"`
	DefaultUser     bool       `json:"default_user"`
	ClientID        *string    `json:"client_id"`
	DefaultClientID bool       `json:"default_client_id"`
	Limits          meta.Quota `json:"limits"`
}

func (q quotas) emit(out io.Writer) error {
	named := func(n meta.QuotaName) *string {
		if n.Name == "" {
			return nil
		}
		return &n.Name
	}
	result := quotaListJSON{[]quotaJSON{}}
	for _, e := range q.entities() {
		result.Quotas = append(result.Quotas, quotaJSON{named(e.User), e.User.Default, named(e.ClientID), e.ClientID.Default, q[e]})
	}
	return emitJSON(out, result)
}
