package oauth

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/gofrs/flock"
)

// A Store keeps one record for each server: its tokens, and the client's
// identity there. Records are secret, and belong to one user.
type Store interface {
	// Load returns the record for a server's URL, or nil.
	Load(ctx context.Context, server string) ([]byte, error)
	// Update replaces the record with what change returns; nil deletes it, and an
	// error leaves it as it is. Updates of one record must take turns, across all
	// processes that share it, since a refresh token may work only once.
	Update(ctx context.Context, server string, change func(old []byte) ([]byte, error)) error
}

// credentials are the record of one server.
type credentials struct {
	Format             int    `json:"v"`
	Issuer             string `json:"issuer"`
	TokenEndpoint      string `json:"tokenEndpoint"`
	RevocationEndpoint string `json:"revocationEndpoint,omitzero"`
	Resource           string `json:"resource"`

	ClientID     string `json:"clientId"`
	ClientSecret string `json:"clientSecret,omitzero"`
	AuthMethod   string `json:"authMethod"`

	Scopes       []string  `json:"scopes,omitzero"` // that were asked for
	AccessToken  string    `json:"accessToken,omitzero"`
	RefreshToken string    `json:"refreshToken,omitzero"`
	Expiry       time.Time `json:"expiry,omitzero"`
	RefreshAt    time.Time `json:"refreshAt,omitzero"`
}

const credentialsFormat = 1

func decodeCredentials(record []byte) (*credentials, error) {
	c := new(credentials)
	if record == nil {
		return c, nil
	}
	if json.Unmarshal(record, c) != nil { // its message could quote a token
		return nil, errors.New("the stored tokens are damaged; logging out deletes them")
	}
	if c.Format != credentialsFormat {
		return nil, fmt.Errorf("the stored tokens have format %d; this release reads %d", c.Format, credentialsFormat)
	}
	return c, nil
}

// decode takes the record of another client or issuer than the configured one for no record.
func (t *Transport) decode(record []byte) (*credentials, error) {
	c, err := decodeCredentials(record)
	if err != nil {
		return nil, err
	}
	o := &t.options
	otherIssuer := o.Issuer != "" && !sameIssuer(o.Issuer, c.Issuer)
	if otherIssuer || o.ClientID != "" && o.ClientID != c.ClientID {
		return new(credentials), nil
	}
	if record != nil && o.lacksIssuer() { // the record's issuer may be one that only the server has named
		return nil, &IssuerError{Offered: c.Issuer}
	}
	c.ClientSecret = cmp.Or(o.ClientSecret, c.ClientSecret) // it may have been rotated
	return c, nil
}

// storeKey is the same with and without a slash at the end of the URL.
func (t *Transport) storeKey() string { return strings.TrimSuffix(t.server.String(), "/") }

func (t *Transport) load(ctx context.Context) (*credentials, error) {
	record, err := t.options.Store.Load(ctx, t.storeKey())
	if err != nil {
		return nil, err
	}
	return t.decode(record)
}

// A memoryStore has the record of one transport.
type memoryStore struct {
	mu     sync.Mutex
	record []byte
}

func (s *memoryStore) Load(context.Context, string) ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.record, nil
}

func (s *memoryStore) Update(_ context.Context, _ string, change func([]byte) ([]byte, error)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	record, err := change(s.record)
	if err == nil {
		s.record = record
	}
	return err
}

// A Dir is a [Store] in a directory, which several processes can share. It creates
// the directory and its files so that only their owner can read them.
type Dir string

func (d Dir) path(server string) string {
	sum := sha256.Sum256([]byte(server))
	return filepath.Join(string(d), hex.EncodeToString(sum[:]))
}

// Load implements [Store].
func (d Dir) Load(_ context.Context, server string) ([]byte, error) {
	record, err := os.ReadFile(d.path(server) + ".json")
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return record, err
}

// Update implements [Store].
func (d Dir) Update(ctx context.Context, server string, change func(old []byte) ([]byte, error)) error {
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return err
	}
	lock := flock.New(d.path(server) + ".lock")
	if _, err := lock.TryLockContext(ctx, 20*time.Millisecond); err != nil {
		return err
	}
	defer lock.Close()
	old, err := d.Load(ctx, server)
	if err != nil {
		return err
	}
	record, err := change(old)
	switch {
	case err != nil || bytes.Equal(record, old) && (record == nil) == (old == nil):
		return err
	case record == nil:
		return os.Remove(d.path(server) + ".json")
	}
	return replaceFile(d.path(server)+".json", record)
}

// replaceFile leaves either the old contents or the new, whenever the process ends.
func replaceFile(path string, data []byte) error {
	f, err := os.CreateTemp(filepath.Dir(path), "new") // which only its owner can read
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	_, err = f.Write(data)
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), path)
}
