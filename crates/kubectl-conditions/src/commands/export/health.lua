local generation = obj.metadata.generation
local status = obj.status or {}
local conditions = {}
for _, condition in ipairs(status.conditions or {}) do
  conditions[condition.type or ""] = condition
end

local function find(type, wanted)
  local condition = conditions[type]
  if condition ~= nil and condition.status == wanted then return condition end
end
local function is_current(condition)
  local own = condition.observedGeneration or 0
  return own == 0 or own >= (generation or 0)
end
local function verdict(health, condition)
  if (condition.message or "") ~= "" then return { status = health, message = condition.message } end
  return { status = health, message = condition.reason }
end

if obj.metadata.deletionTimestamp ~= nil then
  return { status = "Progressing", message = "Being deleted" }
end
local paused = find("Paused", "True")
if paused then return verdict("Suspended", paused) end
if generation ~= nil and (status.observedGeneration or generation) ~= generation then
  return { status = "Progressing", message = "The operator has not seen generation " .. generation .. " yet" }
end
local stalled = find("Stalled", "True")
if stalled then return verdict("Degraded", stalled) end
local failure = find(synced, "False")
if failure and is_current(failure) then return verdict("Degraded", failure) end
local reconciling = find("Reconciling", "True")
if reconciling then return verdict("Progressing", reconciling) end
local ready = conditions["Ready"]
if ready ~= nil and is_current(ready) then
  return verdict(ready.status == "True" and "Healthy" or "Progressing", ready)
end
return { status = "Progressing", message = "Waiting for the operator" }
