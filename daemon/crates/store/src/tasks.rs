//! Queries about tasks and runs, which need no graph to be loaded. A project is named by its key.

use agentd_protocol::id::{RunId, TaskId};
use agentd_protocol::run::Run;
use agentd_protocol::task::{Task, TaskStatus};
use sqlx::{QueryBuilder, Sqlite, SqlitePool};

use super::StoreError;
use super::statement::parse_all;

/// The part of the store that [`Store::tasks`](super::Store::tasks) returns.
pub struct TaskTables<'a>(pub(super) &'a SqlitePool);

pub struct TaskFilter<'a> {
    pub project: Option<&'a str>,
    pub status: Option<TaskStatus>,
    pub run: Option<&'a RunId>,
    /// Leave out the steps of workflows whose runs have ended.
    pub without_old_steps: bool,
    /// Only tasks after this position, for paging.
    pub after: i64,
}

pub struct RunFilter<'a> {
    pub project: Option<&'a str>,
    /// Only runs that have not ended.
    pub open: bool,
    /// Only runs that sort after this time and id, for paging.
    pub older_than: Option<(i64, &'a str)>,
}

impl TaskTables<'_> {
    /// The oldest tasks first, each with its position.
    pub async fn list(
        &self,
        filter: TaskFilter<'_>,
        limit: u32,
    ) -> Result<Vec<(i64, Task)>, StoreError> {
        let mut query =
            QueryBuilder::<Sqlite>::new("SELECT position, summary FROM tasks WHERE position > ");
        query.push_bind(filter.after);
        let status = filter.status.map(TaskStatus::as_str);
        let run = filter.run.map(RunId::as_str);
        for (column, value) in [
            (" AND project = ", filter.project),
            (" AND status = ", status),
            (" AND run_id = ", run),
        ] {
            if let Some(value) = value {
                query.push(column).push_bind(value);
            }
        }
        if filter.without_old_steps {
            query.push(
                " AND (summary ->> '$.step' IS NULL OR run_id IN (SELECT id FROM runs WHERE \
                 is_open))",
            );
        }
        query.push(" ORDER BY position LIMIT ").push_bind(limit);
        let rows: Vec<(i64, String)> = query.build_query_as().fetch_all(self.0).await?;
        rows.into_iter()
            .map(|(position, json)| Ok((position, serde_json::from_str(&json)?)))
            .collect()
    }

    pub async fn project_of_task(&self, id: &TaskId) -> Result<Option<String>, StoreError> {
        let query = sqlx::query_scalar("SELECT project FROM tasks WHERE id = ?").bind(id.as_str());
        Ok(query.fetch_optional(self.0).await?)
    }

    /// The most recently active runs first.
    pub async fn runs(&self, filter: RunFilter<'_>, limit: u32) -> Result<Vec<Run>, StoreError> {
        let mut query = QueryBuilder::<Sqlite>::new("SELECT summary FROM runs WHERE true");
        if let Some(project) = filter.project {
            query.push(" AND project = ").push_bind(project);
        }
        if filter.open {
            query.push(" AND is_open");
        }
        if let Some((time, id)) = filter.older_than {
            query
                .push(" AND (updated_at, id) < (")
                .push_bind(time)
                .push(", ")
                .push_bind(id)
                .push(")");
        }
        query
            .push(" ORDER BY updated_at DESC, id DESC LIMIT ")
            .push_bind(limit);
        parse_all(query.build_query_scalar().fetch_all(self.0).await?)
    }

    /// The runs whose id starts with `prefix`, each with its project. Two are enough to show that
    /// the prefix is ambiguous.
    pub async fn runs_by_prefix(&self, prefix: &str) -> Result<Vec<(String, Run)>, StoreError> {
        let sql =
            "SELECT project, summary FROM runs WHERE id >= ?1 AND id < ?1 || char(1114111) LIMIT 2";
        let rows: Vec<(String, String)> =
            sqlx::query_as(sql).bind(prefix).fetch_all(self.0).await?;
        rows.into_iter()
            .map(|(project, json)| Ok((project, serde_json::from_str(&json)?)))
            .collect()
    }

    /// The run that was started last, of those that are not nested.
    /// The latest outermost run. A run that has published another leaves that one the latest.
    pub async fn latest_run(&self, project: &str) -> Result<Option<Run>, StoreError> {
        let sql = "SELECT summary FROM runs WHERE project = ? AND summary ->> '$.parent' IS NULL
                   AND (is_open OR summary ->> '$.workflow' IS NOT ?)
                   ORDER BY first_seq DESC LIMIT 1";
        let query = sqlx::query_scalar(sql).bind(project);
        let query = query.bind(agentd_protocol::publish::WORKFLOW);
        let row: Option<String> = query.fetch_optional(self.0).await?;
        Ok(row.as_deref().map(serde_json::from_str).transpose()?)
    }

    pub async fn latest_workflow(&self, project: &str) -> Result<Option<Run>, StoreError> {
        let sql = "SELECT summary FROM runs WHERE project = ? AND summary ->> '$.parent' IS NULL
                   AND summary ->> '$.workflow' IS NOT NULL ORDER BY first_seq DESC LIMIT 1";
        let query = sqlx::query_scalar(sql).bind(project);
        let row: Option<String> = query.fetch_optional(self.0).await?;
        Ok(row.as_deref().map(serde_json::from_str).transpose()?)
    }

    /// The id and the project of each run that has not ended.
    pub async fn open_runs(&self) -> Result<Vec<(String, String)>, StoreError> {
        Ok(sqlx::query_as("SELECT id, project FROM runs WHERE is_open")
            .fetch_all(self.0)
            .await?)
    }
}
