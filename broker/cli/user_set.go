package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/firn/firn/broker/internal/auth/sasl"
	"github.com/firn/firn/broker/internal/meta"
)

const passwordHelp = `

The password is asked for at a terminal, and otherwise read from standard input or
from --password-file. It is salted here, and never sent.`

var (
	scramMechanisms = []kadm.ScramMechanism{kadm.ScramSha256, kadm.ScramSha512}
	mechanismWords  = []string{sasl.ScramSHA256, sasl.ScramSHA512}
)

func userCreateCommand() *cobra.Command {
	return (&userSetter{creating: true}).command(&cobra.Command{
		Use:   "create USER",
		Short: "Create a SCRAM user",
		Example: `  firn user create billing
  firn user create billing --password-file billing.secret --mechanism SCRAM-SHA-512`,
		ValidArgsFunction: cobra.NoFileCompletions,
	})
}

func userSetPasswordCommand() *cobra.Command {
	return new(userSetter).command(&cobra.Command{
		Use:        "set-password USER",
		SuggestFor: []string{"passwd", "password", "alter", "update"},
		Short:      "Replace a SCRAM user's password",
		Example: `  firn user set-password billing
  firn user set-password billing < billing.secret`,
	})
}

// userSetter leaves a user with one password, for all of its mechanisms.
type userSetter struct {
	creating     bool
	passwordFile string
	mechanisms   []string
	iterations   int32
	asJSON       bool
}

func (s *userSetter) command(cmd *cobra.Command) *cobra.Command {
	cmd.Long, cmd.Args = cmd.Short+"."+passwordHelp, s.check
	cmd.Flags().StringVar(&s.passwordFile, "password-file", "", "a `file` that holds the password")
	cmd.Flags().StringSliceVar(&s.mechanisms, "mechanism", nil, "the only `mechanism` to have: SCRAM-SHA-256 or SCRAM-SHA-512 (default: those it has, or both)")
	cmd.Flags().Int32Var(&s.iterations, "iterations", 0, fmt.Sprintf("the `number` of rounds of salting, up to %d (default: as before, or %d)", sasl.MaxIterations, sasl.MinIterations))
	offerJSON(cmd, &s.asJSON)
	return streaming(cmd, s.run) // typing takes its own time
}

func (s *userSetter) check(cmd *cobra.Command, args []string) error {
	if len(args) > 1 { // The second is not shown, as it may be a password.
		return usagef("expected one user; %s", insteadOfPassword)
	}
	if err := someUsers(cmd, args); err != nil {
		return err
	}
	if err := meta.CheckUserName(args[0]); err != nil {
		return usageError{err}
	}
	switch {
	case s.creating && (strings.HasPrefix(args[0], userPrefix) || args[0] != strings.TrimSpace(args[0])):
		return usagef("name the user as it will log in, with no %q before it and no space around it", userPrefix)
	case cmd.Flags().Changed("iterations") && (s.iterations < sasl.MinIterations || s.iterations > sasl.MaxIterations):
		return usagef("--iterations must be from %d to %d", sasl.MinIterations, sasl.MaxIterations)
	}
	for i, name := range s.mechanisms {
		if s.mechanisms[i] = strings.ToUpper(strings.TrimSpace(name)); !slices.Contains(mechanismWords, s.mechanisms[i]) {
			return usagef("--mechanism is %s or %s, not %q; the users of PLAIN are in the listener's sasl.jaas.config", sasl.ScramSHA256, sasl.ScramSHA512, name)
		}
	}
	return nil
}

func (s *userSetter) run(ctx context.Context, c *client, args []string) error {
	name := args[0]
	had, err := s.credentials(ctx, c, name)
	if err != nil {
		return err
	}
	password, err := c.newPassword(ctx, s.passwordFile, name)
	if err != nil {
		return err
	}
	wanted := s.wanted(had)
	if err := c.setPassword(ctx, name, password, had, wanted); err != nil {
		return err
	}
	if s.asJSON {
		return emitJSON(c.out, newUserJSON(name, wanted))
	}
	did := "Set the password of"
	if s.creating {
		did = "Created"
	}
	fmt.Fprintf(c.out, "%s user %s, for %s.\n", did, printable(name), inWords(mechanismNames(wanted), len(wanted)))
	return nil
}

// credentials returns what the user has, if that suits the command.
func (s *userSetter) credentials(ctx context.Context, c *client, name string) ([]kadm.CredInfo, error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	switch users, err := c.users(ctx, name); {
	case err != nil:
		return nil, err
	case s.creating && users[name] != nil:
		return nil, fmt.Errorf("user %q already exists; 'firn user set-password' replaces its password", name)
	case !s.creating && users[name] == nil:
		return nil, noSuchUser(name)
	default:
		return users[name], nil
	}
}

func (s *userSetter) wanted(had []kadm.CredInfo) (wanted []kadm.CredInfo) {
	for _, mechanism := range scramMechanisms {
		old := credentialFor(had, mechanism)
		if slices.Contains(s.mechanisms, mechanism.String()) || len(s.mechanisms) == 0 && (s.creating || old != kadm.CredInfo{}) {
			wanted = append(wanted, kadm.CredInfo{Mechanism: mechanism, Iterations: cmp.Or(s.iterations, old.Iterations, sasl.MinIterations)})
		}
	}
	return wanted
}

func credentialFor(credentials []kadm.CredInfo, mechanism kadm.ScramMechanism) kadm.CredInfo {
	if i := slices.IndexFunc(credentials, func(info kadm.CredInfo) bool { return info.Mechanism == mechanism }); i >= 0 {
		return credentials[i]
	}
	return kadm.CredInfo{}
}

// setPassword stores the wanted credentials and then deletes the others, which
// would go on taking the old password.
func (c *client) setPassword(ctx context.Context, name, password string, had, wanted []kadm.CredInfo) error {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	failed := func(mechanism kadm.ScramMechanism, err error) error {
		return fmt.Errorf("cannot change the %s credential of user %q: %w", mechanism, name, err)
	}
	for _, info := range wanted {
		if err := c.alterUser(ctx, nil, []kadm.UpsertSCRAM{{User: name, Mechanism: info.Mechanism, Iterations: info.Iterations, Password: password}}); err != nil {
			return failed(info.Mechanism, err)
		}
	}
	for _, info := range had {
		if credentialFor(wanted, info.Mechanism) == (kadm.CredInfo{}) {
			if err := c.alterUser(ctx, []kadm.DeleteSCRAM{{User: name, Mechanism: info.Mechanism}}, nil); err != nil {
				return failed(info.Mechanism, err)
			}
		}
	}
	return nil
}
