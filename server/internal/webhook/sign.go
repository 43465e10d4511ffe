package webhook

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"strings"
)

// Sign returns the Webhook-Signature header: "v1," and the base64 HMAC-SHA256 of
// "id.timestamp.body", with the secret's text as the key.
//
// Standard Webhooks reads a secret "whsec_..." as a key in base64. Such a secret
// gives a signature with that key first, and the other after a space, so that
// receivers of either kind find theirs.
func Sign(secret []byte, id, timestamp string, body []byte) string {
	sign := func(key []byte) string {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(id + "." + timestamp + "."))
		mac.Write(body)
		return "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))
	}
	encoded, standard := strings.CutPrefix(string(secret), "whsec_")
	key, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(encoded, "=\r\n"))
	if !standard || err != nil || len(key) == 0 {
		return sign(secret)
	}
	return sign(key) + " " + sign(secret)
}
