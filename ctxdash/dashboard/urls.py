from django.contrib.auth import views as auth
from django.urls import path

from ctxdash.dashboard.tune import views as tune
from ctxdash.dashboard.views import assets, conversation, conversations, overview

urlpatterns = [
    path("", overview.page, name="overview"),
    path("policy-effect/", overview.policy_effect, name="policy_effect"),
    path("conversations/", conversations.page, name="conversations"),
    path("conversations/<int:pk>/", conversation.page, name="conversation"),
    path("tune/", tune.page, name="tune"),
    path("tune/activate/", tune.activate, name="policy_activate"),
    path("tune/sweeps/", tune.start, name="sweep_start"),
    path("tune/sweeps/<int:pk>/", tune.progress, name="sweep_progress"),
    path("tune/sweeps/<int:pk>/cancel/", tune.cancel, name="sweep_cancel"),
    path("messages/<int:pk>/", conversation.message_text, name="message"),
    path("login/", auth.LoginView.as_view(template_name="login.html"), name="login"),
    path("logout/", auth.LogoutView.as_view(), name="logout"),
    path(f"assets/plotly-{assets.PLOTLY_VERSION}.js", assets.plotly, name="plotly"),
]
