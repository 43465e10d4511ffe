package server

import (
	"crypto/hmac"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/fermata/fermata/server/internal/webhook"
)

// VerifyWebhook checks that a server with this [Config.WebhookSecret] sent the
// body, and within the last five minutes. A webhook may arrive more than once;
// its Webhook-Id header is then the same.
func VerifyWebhook(secret string, header http.Header, body []byte) error {
	timestamp := header.Get("Webhook-Timestamp")
	want := webhook.Sign([]byte(secret), header.Get("Webhook-Id"), timestamp, body)
	if secret == "" || !shareASignature(want, header.Get("Webhook-Signature")) {
		return errors.New("the webhook is not signed with this secret")
	}
	if sent, err := strconv.ParseInt(timestamp, 10, 64); err != nil || time.Since(time.Unix(sent, 0)).Abs() > 5*time.Minute {
		return errors.New("the webhook was not sent in the last five minutes")
	}
	return nil
}

// shareASignature takes two lists of signatures, each parted by spaces.
func shareASignature(wanted, offered string) bool {
	for want := range strings.FieldsSeq(wanted) {
		for offer := range strings.FieldsSeq(offered) {
			if hmac.Equal([]byte(want), []byte(offer)) {
				return true
			}
		}
	}
	return false
}
