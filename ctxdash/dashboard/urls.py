from django.contrib.auth import views as auth
from django.urls import path
from django.views.i18n import JavaScriptCatalog, set_language

from ctxdash.dashboard.recall import changes as recall_changes
from ctxdash.dashboard.recall import views as recall
from ctxdash.dashboard.tune import views as tune
from ctxdash.dashboard.views import (
    assets,
    connect,
    conversation,
    conversations,
    erasing,
    findings,
    live,
    models,
    overview,
    savings,
)

urlpatterns = [
    path("", overview.page, name="overview"),
    path("policy-effect/", overview.policy_effect, name="policy_effect"),
    path("conversations/", conversations.page, name="conversations"),
    path("conversations/<int:pk>/", conversation.page, name="conversation"),
    path("conversations/<int:pk>/erase/", erasing.erase, name="conversation_erase"),
    path("language/", set_language, name="set_language"),
    path(
        "assets/messages.js",
        JavaScriptCatalog.as_view(packages=["ctxdash.dashboard"]),
        name="js_messages",
    ),
    path("tune/", tune.page, name="tune"),
    path("tune/activate/", tune.activate, name="policy_activate"),
    path("tune/sweeps/", tune.start, name="sweep_start"),
    path("tune/sweeps/<int:pk>/", tune.progress, name="sweep_progress"),
    path("tune/sweeps/<int:pk>/cancel/", tune.cancel, name="sweep_cancel"),
    path("tune/suite/", tune.suite, name="tune_suite"),
    path("recall/", recall.latest, name="recall"),
    path("recall/new/", recall_changes.new, name="recall_new"),
    path("recall/scenarios/", recall_changes.upload, name="recall_upload"),
    path(
        "recall/scenarios/<int:pk>/<int:reply>/<slug:fact>/",
        recall_changes.from_lost_fact,
        name="recall_from_fact",
    ),
    path("recall/<int:pk>/", recall.run_page, name="recall_run"),
    path("recall/<int:pk>/progress/", recall.progress, name="recall_progress"),
    path("recall/<int:pk>/cancel/", recall_changes.cancel, name="recall_cancel"),
    path("recall/<int:pk>/resume/", recall_changes.resume, name="recall_resume"),
    path("recall/<int:pk>/<int:scenario>/<int:policy>/", recall.cell_page, name="recall_cell"),
    path("findings/", findings.page, name="findings"),
    path("findings/found/", findings.found, name="findings_found"),
    path("models/", models.page, name="models"),
    path("connect/", connect.page, name="connect"),
    path("connect/arrival/", connect.arrival, name="connect_arrival"),
    path("connect/key/", connect.make_key, name="connect_key"),
    path("uploads/", connect.upload, name="upload_start"),
    path("uploads/<int:pk>/", connect.upload_page, name="upload"),
    path("uploads/<int:pk>/columns/", connect.map_columns, name="upload_columns"),
    path("uploads/<int:pk>/cancel/", connect.cancel_upload, name="upload_cancel"),
    path("savings/", savings.page, name="savings"),
    path("savings/prediction/", savings.prediction, name="savings_prediction"),
    path("summaries/<int:pk>/restore/", live.restore_summary, name="summary_restore"),
    path("conversations/<int:pk>/retry-summary/", live.retry_summary, name="summary_retry"),
    path("faults/<int:pk>/dismiss/", live.dismiss_fault, name="fault_dismiss"),
    path("messages/<int:pk>/", conversation.message_text, name="message"),
    path("login/", auth.LoginView.as_view(template_name="login.html"), name="login"),
    path("logout/", auth.LogoutView.as_view(), name="logout"),
    path(f"assets/plotly-{assets.PLOTLY_VERSION}.js", assets.plotly, name="plotly"),
]
