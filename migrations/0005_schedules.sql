CREATE TABLE schedules (
    position INTEGER PRIMARY KEY,
    id       TEXT NOT NULL UNIQUE,
    schedule TEXT NOT NULL -- JSON as `schedule/get` returns it, but `spent` leaves out the work of `latest`
) STRICT;
