package wire

import "time"

// Cron makes a run on a schedule.
type Cron struct {
	CronID      string     `json:"cron_id"`
	AssistantID string     `json:"assistant_id"`
	ThreadID    *string    `json:"thread_id"`
	Schedule    string     `json:"schedule"`
	Timezone    *string    `json:"timezone"`
	Enabled     bool       `json:"enabled"`
	Payload     RunCreate  `json:"payload"`
	Metadata    Object     `json:"metadata"`
	EndTime     *time.Time `json:"end_time"`
	NextRunDate *time.Time `json:"next_run_date"`
	CreatedAt   time.Time  `json:"created_at"`
	UpdatedAt   time.Time  `json:"updated_at"`
}

// CronCreate asks for a cron. As a patch it changes the members that it sets.
type CronCreate struct {
	RunCreate
	Schedule string     `json:"schedule,omitempty"`
	Timezone string     `json:"timezone,omitempty"`
	EndTime  *time.Time `json:"end_time,omitempty"`
	Enabled  *bool      `json:"enabled,omitempty"`
	// OnRunCompleted is the crons' name for OnCompletion.
	OnRunCompleted string `json:"on_run_completed,omitempty"`
}

// CronSearch selects crons.
type CronSearch struct {
	Paging
	AssistantID string `json:"assistant_id,omitempty"`
	ThreadID    string `json:"thread_id,omitempty"`
	Enabled     *bool  `json:"enabled,omitempty"`
	Metadata    Object `json:"metadata,omitempty"`
}
