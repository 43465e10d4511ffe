package contract

import "strconv"

// The places to which the SQL stores bind what they encrypt. They are part of the format.

// InterruptsPlace is that of a summary's interrupts.
func InterruptsPlace(thread string) []string { return []string{"interrupts", thread} }

// MailPlace is that of an entry's data.
func MailPlace(thread string, seq int64) []string {
	return []string{"mail", thread, strconv.FormatInt(seq, 10)}
}

// QuestionPlace is that of a wait's question.
func QuestionPlace(thread, wait string) []string { return []string{"question", thread, wait} }
