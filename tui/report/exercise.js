// An exercise's page shows a run without verdicts. `views.answer` has the true one.
function closeExercise() {
  Object.assign(run, views.answer.run);
  views = views.answer.views;
  showOutcome();
}

// A wrong guess gets that step's verdict and note, and a right one those of all steps.
function guess() {
  if (!views.answer) return;
  if (!current) return void (byId("notice").textContent = "Go to the step that you suspect first.");
  const step = views.answer.views.steps[current];
  const isRight = views.answer.run.faults.includes(current);
  // The true map and the outro would tell which other step it is.
  const { map } = views.steps[current];
  if (isRight) closeExercise();
  else views.steps[current] = { ...step, map, outro: "" };
  followAddress();
  byId("notice").textContent = `${isRight ? "Right" : "No"}: step ${current} is ${step.verdict}.`;
}

function giveUp() {
  if (!views.answer) return;
  closeExercise();
  followAddress();
  goToFinding(run.faults[0]);
}
