//! Wires skills, slash commands and plugins, and the doctor's check of those and of the agent
//! definitions.

use std::sync::Arc;

use super::Core;
use crate::extensions::plugins::Plugins;
use crate::extensions::skills::Skills;
use crate::extensions::survey;
use crate::rpc;
use crate::session::skills::{Inventory, LoadSkill, SkillGuide};

pub(super) fn wire(core: &mut Core) {
    let skills = Skills::new(&core.paths);
    let paths = Arc::new(core.paths.clone());
    core.tools.add(LoadSkill {
        spawner: core.session.spawner.clone(),
        paths: paths.clone(),
        skills: skills.clone(),
    });
    core.assembler.add(Arc::new(SkillGuide {
        sessions: core.session.sessions.clone(),
        mcp: core.mcp.clone(),
        skills: skills.clone(),
    }));

    let for_survey = paths.clone();
    core.health.add(move |project| {
        let paths = for_survey.clone();
        let survey = move || survey::findings(&project.config, &project.cwd, &paths);
        async move {
            tokio::task::spawn_blocking(survey)
                .await
                .unwrap_or_default()
        }
    });

    let inventory = Inventory {
        paths,
        skills,
        plugins: Plugins::new(&core.paths),
        mcp: core.mcp.clone(),
        tools: core.tools.clone(),
    };
    rpc::skill::register(&mut core.router, &core.config, &inventory);
    rpc::plugin::register(&mut core.router, &core.config, &inventory);
    core.health.add_at_start(move |project| {
        let inventory = inventory.clone();
        async move { inventory.findings(&project).await }
    });
}
